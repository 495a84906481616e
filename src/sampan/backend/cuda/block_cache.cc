#include "sampan/backend/cuda/block_cache.h"

#include <algorithm>
#include <bit>

#include "sampan/backend/cuda/driver.h"

namespace sampan::cuda {
namespace {

constexpr std::size_t kLeastBlock = 512;
constexpr std::size_t kLargestRounded = std::size_t{1} << 30;
// Used and cached blocks together stay below twice the peak of the used ones, plus this.
constexpr std::size_t kAllowance = std::size_t{256} << 20;

// Four sizes to each doubling.
std::size_t capacity_for(std::size_t bytes) {
  if (bytes > kLargestRounded) return bytes;
  if (bytes <= kLeastBlock) return kLeastBlock;
  const std::size_t step = std::bit_floor(bytes) / 4;
  return (bytes + step - 1) / step * step;
}

}  // namespace

void* BlockCache::take(std::size_t bytes) {
  const auto found = cached_.lower_bound(bytes);
  if (found == cached_.end() || found->first / 2 > capacity_for(bytes)) return nullptr;
  const auto [capacity, block] = *found;
  cached_.erase(found);
  cached_bytes_ -= capacity;
  return lend(block, {capacity, bytes});
}

void* BlockCache::take_new(std::size_t bytes) {
  if (used_bytes_ + cached_bytes_ > (2 * peak_bytes_) + kAllowance) clear();
  std::size_t capacity = capacity_for(bytes);
  void* block = driver::allocate(capacity);
  if (block == nullptr) {
    clear();
    capacity = std::max<std::size_t>(bytes, 1);
    block = driver::allocate(capacity);
  }
  return block == nullptr ? nullptr : lend(block, {capacity, bytes});
}

std::size_t BlockCache::bytes_of(void* block) const {
  const auto known = used_.find(block);
  return known == used_.end() ? 0 : known->second.bytes;
}

void BlockCache::give_back(void* block) {
  const auto known = used_.extract(block);
  if (!known) return;
  driver::end_use(device_, block);
  const Use use = known.mapped();
  used_bytes_ -= use.capacity;
  cached_.emplace(use.capacity, block);
  cached_bytes_ += use.capacity;
}

void* BlockCache::lend(void* block, Use use) {
  used_.emplace(block, use);
  used_bytes_ += use.capacity;
  peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  driver::begin_use(device_, block, use.bytes);
  return block;
}

void BlockCache::clear() {
  cached_bytes_ = 0;
  while (!cached_.empty()) driver::release(cached_.extract(cached_.begin()).mapped());
}

}  // namespace sampan::cuda
