#include "sampan/base/buffer.h"

#include <pthread.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <new>

#include "sampan/base/error.h"
#include "sampan/base/machine.h"
#include "sampan/base/memory_limit.h"
#include "sampan/base/spin.h"
#include "sampan/base/system_block.h"

namespace sampan {
namespace {

constexpr Index kMebibyte = Index{1} << 20;
constexpr Index kLargestCached = 1024 * kMebibyte;
// Live and cached blocks together stay below 1.5 times the peak of the live ones, plus this.
constexpr Index kCacheAllowance = 32 * kMebibyte;
// A request may take a cached block this many classes above its own.
constexpr int kClassesAbove = 3;

// Classes are 64, 128, 192 and 256 bytes, and then four to each doubling.
constexpr int size_class(Index bytes) {
  const auto units = static_cast<std::uint64_t>(std::max<Index>(bytes - 1, 0) / kBlockAlignment);
  const int shift = std::max(static_cast<int>(std::bit_width(units)) - 3, 0);
  return (4 * shift) + static_cast<int>(units >> shift);
}

constexpr Index class_bytes(int number) {
  const int shift = std::max((number / 4) - 1, 0);
  return (kBlockAlignment * (number - (4 * shift) + 1)) << shift;
}

constexpr int kClasses = size_class(kLargestCached) + 1;

bool is_cacheable(Index bytes) { return kBuffersAreCached && bytes <= kLargestCached; }

Index block_bytes(Index wanted) {
  return is_cacheable(wanted) ? class_bytes(size_class(wanted)) : system_block_bytes(wanted);
}

// The cached blocks of one class, linked through their own first bytes.
class FreeList {
 public:
  bool empty() const { return newest_ == nullptr; }
  Index oldest_time() const { return oldest_->time; }

  void push(void* block, Index time) {
    Link* link = new (block) Link{.older = newest_, .time = time};
    (empty() ? oldest_ : newest_->newer) = link;
    newest_ = link;
  }

  void* pop_newest() { return remove(newest_); }
  void* pop_oldest() { return remove(oldest_); }

 private:
  struct Link {
    Link* newer = nullptr;
    Link* older = nullptr;
    Index time = 0;
  };

  void* remove(Link* link) {
    (link->newer != nullptr ? link->newer->older : newest_) = link->older;
    (link->older != nullptr ? link->older->newer : oldest_) = link->newer;
    return link;
  }

  Link* newest_ = nullptr;
  Link* oldest_ = nullptr;
};

class Allocator {
 public:
  Block take(Index wanted) {
    const auto guard = lock();
    if (limit_bytes_ > 0 && wanted > limit_bytes_ - statistics_.live_bytes) {
      throw MemoryError(text("cannot allocate ", wanted, " bytes: the memory limit is ",
                             limit_bytes_, " bytes, and ", statistics_.live_bytes, " are in use"));
    }
    Block block = take_cached(wanted);
    if (block.data == nullptr) block = take_new(wanted);
    statistics_.live_bytes += block.bytes;
    statistics_.peak_bytes = std::max(statistics_.peak_bytes, statistics_.live_bytes);
    if (!is_cacheable(block.bytes)) uncacheable_bytes_ += block.bytes;
    cacheable_peak_ = std::max(cacheable_peak_, cacheable_live());
    return block;
  }

  void give_back(Block block) {
    auto guard = lock();
    statistics_.live_bytes -= block.bytes;
    if (is_cacheable(block.bytes)) {
      lists_[size_class(block.bytes)].push(block.data, ++time_);
      statistics_.cached_bytes += block.bytes;
      return;
    }
    uncacheable_bytes_ -= block.bytes;
    guard.unlock();
    return_to_system(block);
  }

  MemoryStatistics statistics() {
    const auto guard = lock();
    return statistics_;
  }

  void release_cache() {
    const auto guard = lock();
    shrink_cache(0);
  }

  void limit(Index bytes) {
    const auto guard = lock();
    limit_bytes_ = bytes;
  }

  std::mutex& mutex() { return mutex_; }

 private:
  std::unique_lock<std::mutex> lock() {
    if (!spin_until(std::chrono::microseconds(5), [&] { return mutex_.try_lock(); })) mutex_.lock();
    return {mutex_, std::adopt_lock};
  }

  Index cacheable_live() const { return statistics_.live_bytes - uncacheable_bytes_; }

  Block take_cached(Index wanted) {
    if (!is_cacheable(wanted)) return {};
    const int first = size_class(wanted);
    for (int number = first; number <= std::min(first + kClassesAbove, kClasses - 1); ++number) {
      if (lists_[number].empty()) continue;
      statistics_.cached_bytes -= class_bytes(number);
      return {lists_[number].pop_newest(), class_bytes(number)};
    }
    return {};
  }

  // A large cached block that is a little too small: a longer batch than any before outgrows many.
  Block take_outgrown(Index bytes) {
    if (!is_cacheable(bytes)) return {};
    const int own = size_class(bytes);
    for (int number = own - 1; number >= std::max(own - kClassesAbove, size_class(kHugePage));
         --number) {
      if (lists_[number].empty()) continue;
      statistics_.cached_bytes -= class_bytes(number);
      return {lists_[number].pop_newest(), class_bytes(number)};
    }
    return {};
  }

  Block take_new(Index wanted) {
    const Index room = room_for(wanted);
    const Index bytes = block_bytes(wanted);
    const Index live = cacheable_live() + (is_cacheable(bytes) ? bytes : 0);
    const Index peak = std::max(cacheable_peak_, live);
    const Block outgrown = take_outgrown(bytes);
    shrink_cache(std::min(peak + (peak / 2) + kCacheAllowance - live, room - bytes));
    void* data = outgrown.data != nullptr ? enlarged_block(outgrown, bytes) : system_block(bytes);
    if (data == nullptr) {
      shrink_cache(0);
      data = system_block(bytes);
    }
    if (data == nullptr) {
      throw MemoryError(text("cannot allocate ", wanted, " bytes: the system refused, with ",
                             statistics_.live_bytes, " bytes in use"));
    }
    ++statistics_.system_allocations;
    return {data, bytes};
  }

  // The memory not in use. The system would grant what it does not have and kill the process
  // later, so this refuses first. Only uncacheable blocks count then, as others are partly unused.
  Index room_for(Index wanted) {
    if (machine_bytes_ == 0) machine_bytes_ = usable_memory_bytes();
    if (wanted > machine_bytes_ - uncacheable_bytes_) {
      throw MemoryError(text("cannot allocate ", wanted, " bytes: this process may use ",
                             machine_bytes_, " bytes, and ", statistics_.live_bytes,
                             " are in use"));
    }
    return machine_bytes_ - statistics_.live_bytes;
  }

  // Drops the blocks that have been idle longest.
  void shrink_cache(Index limit) {
    while (statistics_.cached_bytes > std::max<Index>(limit, 0)) {
      int oldest = -1;
      for (int number = 0; number < kClasses; ++number) {
        if (lists_[number].empty()) continue;
        if (oldest < 0 || lists_[number].oldest_time() < lists_[oldest].oldest_time()) {
          oldest = number;
        }
      }
      statistics_.cached_bytes -= class_bytes(oldest);
      return_to_system({lists_[oldest].pop_oldest(), class_bytes(oldest)});
    }
  }

  std::mutex mutex_;
  std::array<FreeList, kClasses> lists_;
  MemoryStatistics statistics_;
  Index uncacheable_bytes_ = 0;
  Index cacheable_peak_ = 0;
  Index machine_bytes_ = 0;
  Index limit_bytes_ = 0;
  Index time_ = 0;
};

thread_local const DeviceMemory* memory_of_thread = nullptr;

// Never destroyed, since buffers may die during static destruction.
Allocator& allocator() {
  static Allocator* const kAllocator = [] {
    const auto unlock = [] { allocator().mutex().unlock(); };
    pthread_atfork([] { allocator().mutex().lock(); }, unlock, unlock);
    return new Allocator;
  }();
  return *kAllocator;
}

}  // namespace

const DeviceMemory* active_memory() { return memory_of_thread; }

void set_active_memory(const DeviceMemory* memory) { memory_of_thread = memory; }

Buffer::Buffer(Index count, std::size_t item_bytes, const DeviceMemory* memory,
               const void* host_items)
    : memory_(memory) {
  Index bytes = 0;
  if (count < 0 || __builtin_mul_overflow(count, item_bytes, &bytes)) {
    throw MemoryError(text("cannot allocate ", count, " items of ", item_bytes, " bytes"));
  }
  if (memory != nullptr) {
    data_ = memory->allocate(bytes, bytes > 0 ? host_items : nullptr);
    return;
  }
  const Block block = allocator().take(bytes);
  data_ = block.data;
  capacity_ = block.bytes;
  if (host_items != nullptr) std::memcpy(data_, host_items, bytes);
}

Buffer::~Buffer() {
  if (memory_ != nullptr) {
    memory_->release(data_);
  } else {
    allocator().give_back({data_, static_cast<Index>(capacity_)});
  }
}

MemoryStatistics memory_statistics() { return allocator().statistics(); }

void release_cached_buffers() { allocator().release_cache(); }

void limit_buffer_memory(Index bytes) { allocator().limit(bytes); }

void check_room(Index count, std::size_t item_bytes) { const Buffer trial(count, item_bytes); }

Index checked_product(Index rows, Index width) {
  Index product = 0;
  if (__builtin_mul_overflow(rows, width, &product)) {
    throw MemoryError(text("cannot allocate ", rows, " x ", width,
                           " items: their size in bytes overflows 64 bits"));
  }
  return product;
}

}  // namespace sampan
