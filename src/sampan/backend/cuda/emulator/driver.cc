// The emulator's devices, for tests. They are strict wherever a real one might fail silently: an
// address cannot be dereferenced, fresh memory is NaN, and work runs only when something waits.

#include "sampan/backend/cuda/driver.h"

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <string_view>
#include <unordered_set>
#include <utility>
#include <vector>

#include "sampan/backend/cuda/emulator/numbers.h"
#include "sampan/base/error.h"

namespace sampan::cuda {
namespace {

// No process has memory at addresses with this bit.
constexpr std::uintptr_t kDeviceBit = std::uintptr_t{1} << 54;
constexpr std::size_t kAlignment = 256;
constexpr std::size_t kLongestQueue = 64;

struct Queue {
  std::deque<std::function<void()>> waiting;
  std::size_t started = 0;

  std::size_t end() const { return started + waiting.size(); }

  // After a failure the rest still runs, so that no copy is left to write to a stale address.
  void run_until(std::size_t point) {
    std::exception_ptr failure;
    while (started < point) {
      const std::function<void()> work = std::move(waiting.front());
      waiting.pop_front();
      ++started;
      try {
        work();
      } catch (...) {
        if (!failure) failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
  }
};

struct HostDevice {
  Queue queue;
  std::map<void*, std::size_t> allocated;        // by real address, which LeakSanitizer can follow
  std::map<std::uintptr_t, std::size_t> blocks;  // those in use, with the bytes asked for
  std::size_t free_bytes = 0;
};

// What a real GPU would spend time on, besides arithmetic.
struct Counts {
  Index launches = 0;  // of kernels, the libraries' and fills and copies within a device too
  Index waits = 0;
  Index allocations = 0;
  Index uploads = 0;
  Index repeated_uploads = 0;  // of the very bytes of an earlier one
  Index bytes_up = 0;
  Index bytes_down = 0;
};

struct Machine {
  Counts counts;
  std::unordered_set<std::size_t> uploaded;  // hashes
  std::recursive_mutex mutex;
  std::map<int, HostDevice> devices;
};

Machine& machine() {
  static auto& only = *new Machine;
  return only;
}

thread_local int current = -1;

std::unique_lock<std::recursive_mutex> lock_machine() { return std::unique_lock(machine().mutex); }

HostDevice& device(int id = current) {
  expect(machine().devices.contains(id), "a thread selects a GPU before it uses one");
  return machine().devices[id];
}

Queue& queue(int id = current) { return device(id).queue; }

std::size_t setting(const char* variable, std::size_t fallback) {
  const char* const value = std::getenv(variable);
  return value != nullptr ? std::strtoull(value, nullptr, 10) : fallback;
}

std::uintptr_t bits_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

// From a device address to the real one, and back.
void* flipped(const void* address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(bits_of(address) ^ kDeviceBit);
}

Located locate_on(int id, const void* address) {
  const std::uintptr_t bits = bits_of(address);
  expect((bits & kDeviceBit) != 0, "what a GPU reads or writes is device memory, not host memory");
  const auto lock = lock_machine();
  const auto& blocks = device(id).blocks;
  const auto next = blocks.upper_bound(bits);
  const auto found = next == blocks.begin() ? blocks.end() : std::prev(next);
  expect(found != blocks.end() && bits <= found->first + found->second,
         "a device address lies in a live block of the selected GPU");
  const auto before = static_cast<Index>(bits - found->first);
  return {flipped(address), before, static_cast<Index>(found->second) - before};
}

void* real_memory(const void* address, std::size_t bytes, int id = current) {
  const Located found = locate_on(id, address);
  if (static_cast<std::size_t>(found.bytes_after) < bytes) throw_out_of_bounds();
  return found.data;
}

template <class T>
T* host_memory(T* address) {
  expect((bits_of(address) & kDeviceBit) == 0, "the host's side of a copy is host memory");
  return address;
}

void enqueue_copy(void* to, const void* from, std::size_t bytes) {
  expect(bits_of(to) + bytes <= bits_of(from) || bits_of(from) + bytes <= bits_of(to),
         "the two sides of a copy do not overlap");
  queue().waiting.emplace_back([=] { std::memcpy(to, from, bytes); });
}

void count_copy(const void* from, std::size_t bytes, driver::Direction direction) {
  Counts& counts = machine().counts;
  if (direction == driver::Direction::kWithinDevice) {
    ++counts.launches;
  } else if (direction == driver::Direction::kToHost) {
    counts.bytes_down += static_cast<Index>(bytes);
  } else {
    const std::string_view content(static_cast<const char*>(from), bytes);
    ++counts.uploads;
    if (!machine().uploaded.insert(std::hash<std::string_view>()(content)).second)
      ++counts.repeated_uploads;
    counts.bytes_up += static_cast<Index>(bytes);
  }
}

// A column-major matrix, as [columns][rows] or else as its transpose.
std::vector<Real> read_matrix(Numbers matrix, Index rows, Index columns, Index leading,
                              bool transposes, GpuPrecision precision) {
  expect(leading >= std::max<Index>(rows, 1), "a leading dimension covers a column");
  std::vector<Real> items(rows * columns);
  for (Index column = 0; column < columns; ++column) {
    for (Index row = 0; row < rows; ++row) {
      items[transposes ? (row * columns) + column : (column * rows) + row] =
          factor_at(matrix, (column * leading) + row, precision);
    }
  }
  return items;
}

}  // namespace

Located locate(const void* address) {
  return address == nullptr ? Located{} : locate_on(current, address);
}

void throw_out_of_bounds() {
  throw std::logic_error("internal error, please report it: a GPU kernel left its block of memory");
}

namespace driver {

struct Event {
  int device = 0;
  Queue* queue = nullptr;
  std::size_t point = 0;

  void wait() const {
    if (queue != nullptr) queue->run_until(point);
  }
};

int device_count() {
  const auto count = static_cast<int>(setting("SAMPAN_EMULATED_GPUS", 4));
  if (count <= 0) throw Error("CUDA finds no GPU: SAMPAN_EMULATED_GPUS is 0");
  return count;
}

void set_device(int id) { current = id; }

Limits start_device() {
  const auto lock = lock_machine();
  machine().devices[current].free_bytes =
      setting("SAMPAN_EMULATED_GPU_BYTES", std::size_t{8} << 30);
  return {.processors = 132, .shared_bytes = 227 << 10};  // those of an H100
}

std::string device_name() { return "emulated on the host"; }

void* allocate(std::size_t bytes) {
  const auto lock = lock_machine();
  void* block = nullptr;
  if (bytes > device().free_bytes || posix_memalign(&block, kAlignment, bytes) != 0) return nullptr;
  device().free_bytes -= bytes;
  ++machine().counts.allocations;
  device().allocated.emplace(block, bytes);
  return flipped(block);
}

void release(void* block) {
  const auto lock = lock_machine();
  device().free_bytes += device().allocated.extract(flipped(block)).mapped();
  queue().waiting.emplace_back([real = flipped(block)] { std::free(real); });
}

void begin_use(int id, void* block, std::size_t bytes) {
  const auto lock = lock_machine();
  device(id).blocks.emplace(bits_of(block), bytes);
  queue(id).waiting.emplace_back(
      [real = flipped(block), bytes] { std::memset(real, 0xff, bytes); });
}

void end_use(int id, void* block) {
  const auto lock = lock_machine();
  device(id).blocks.erase(bits_of(block));
}

void* allocate_pinned(std::size_t bytes) { return ::operator new(bytes); }

void copy(void* to, const void* from, std::size_t bytes, Direction direction) {
  const auto lock = lock_machine();
  enqueue_copy(direction == Direction::kToHost ? host_memory(to) : real_memory(to, bytes),
               direction == Direction::kToDevice ? host_memory(from) : real_memory(from, bytes),
               bytes);
  count_copy(from, bytes, direction);
}

void copy_from_device(int source, void* to, const void* from, std::size_t bytes) {
  const auto lock = lock_machine();
  enqueue_copy(real_memory(to, bytes), real_memory(from, bytes, source), bytes);
}

void zero(void* device, std::size_t bytes) {
  enqueue([real = real_memory(device, bytes), bytes] { std::memset(real, 0, bytes); });
}

void synchronize() {
  const auto lock = lock_machine();
  ++machine().counts.waits;
  queue().run_until(queue().end());
}

Event* make_event() { return new Event{current}; }

void record(Event* event) {
  const auto lock = lock_machine();
  expect(event->device == current, "an event is recorded on the device that made it");
  *event = {current, &queue(), queue().end()};
}

void wait_on_host(Event* event) {
  const auto lock = lock_machine();
  if (event->queue != nullptr && event->queue->started < event->point) ++machine().counts.waits;
  event->wait();
}

void wait_on_stream(Event* event) {
  const auto lock = lock_machine();
  queue().waiting.emplace_back([now = *event] { now.wait(); });
}

void enqueue(std::function<void()> work) {
  const auto lock = lock_machine();
  ++machine().counts.launches;
  queue().waiting.push_back(std::move(work));
  if (queue().waiting.size() > kLongestQueue) queue().run_until(queue().end());
}

void gemm(const Gemm& call) {
  const Gemm g = call;
  expect(g.c.data() != g.a.data() && g.c.data() != g.b.data(),
         "a product does not overwrite its factors");
  expect(g.ldc >= std::max<Index>(g.m, 1), "a leading dimension covers a column");
  enqueue([=] {
    const std::vector<Real> a =
        read_matrix(g.a, g.transpose_a ? g.k : g.m, g.transpose_a ? g.m : g.k, g.lda,
                    !g.transpose_a, g.precision);
    const std::vector<Real> b =
        read_matrix(g.b, g.transpose_b ? g.n : g.k, g.transpose_b ? g.k : g.n, g.ldb, g.transpose_b,
                    g.precision);
    for (Index column = 0; column < g.n; ++column) {
      for (Index row = 0; row < g.m; ++row) {
        Real& item = g.c[row + (column * g.ldc)];
        double sum = g.beta == 0 ? 0 : g.beta * item;
        for (Index i = 0; i < g.k; ++i) sum += a[(row * g.k) + i] * b[(column * g.k) + i];
        item = static_cast<Real>(sum);
      }
    }
  });
}

void all_reduce(std::span<const int> devices, std::span<Real* const> arrays, Index count) {
  const auto lock = lock_machine();
  std::vector<Real*> memories;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    memories.push_back(
        static_cast<Real*>(real_memory(arrays[i], count * sizeof(Real), devices[i])));
    Queue& work = queue(devices[i]);
    work.run_until(work.end());
  }
  for (Index i = 0; i < count; ++i) {
    Real sum = 0;
    for (const Real* memory : memories) sum += memory[i];
    for (Real* memory : memories) memory[i] = sum;
  }
}

void push_range(const char* /*name*/) {}
void pop_range() {}

}  // namespace driver

// For tests: gives the counts since the last call, in the order of their fields.
extern "C" __attribute__((visibility("default"))) void sampan_take_gpu_counts(Counts* counts) {
  const auto lock = lock_machine();
  *counts = std::exchange(machine().counts, {});
  machine().uploaded.clear();
}

}  // namespace sampan::cuda
