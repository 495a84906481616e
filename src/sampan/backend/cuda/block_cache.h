#pragma once

#include <cstddef>
#include <map>
#include <unordered_map>

namespace sampan::cuda {

// Keeps a device's released blocks, so that a steady step asks the driver for none. All work is on
// one stream, so a block can be used again at once. The caller locks.
class BlockCache {
 public:
  explicit BlockCache(int device) : device_(device) {}

  // Null if no cached block fits.
  void* take(std::size_t bytes);
  // From the driver, whose device this must be. Null if that has no room even without the cache.
  void* take_new(std::size_t bytes);
  // Those that it was taken for.
  std::size_t bytes_of(void* block) const;
  void give_back(void* block);

 private:
  struct Use {
    std::size_t capacity;
    std::size_t bytes;
  };

  void* lend(void* block, Use use);
  void clear();

  int device_;
  std::multimap<std::size_t, void*> cached_;  // by capacity
  std::unordered_map<void*, Use> used_;
  std::size_t cached_bytes_ = 0;
  std::size_t used_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
};

}  // namespace sampan::cuda
