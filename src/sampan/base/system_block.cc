#include "sampan/base/system_block.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>

#include "sampan/base/buffer.h"

namespace sampan {
namespace {

constexpr Index kPage = 64 << 10;  // a multiple of every system's page
constexpr Index kSmallestMapped = 4 * kPage;

bool is_mapped(Index bytes) { return kBuffersAreCached && bytes >= kSmallestMapped; }

void* aligned_block(Index bytes) {
  void* block = nullptr;
  return posix_memalign(&block, kBlockAlignment, bytes) == 0 ? block : nullptr;
}

// Huge pages need an aligned address, so this maps too much and trims both ends.
void* mapped_block(Index bytes) {
  const Index excess = bytes >= kHugePage ? kHugePage : 0;
  void* mapping =
      mmap(nullptr, bytes + excess, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  if (excess == 0) return mapping;
  const auto head = static_cast<Index>(-reinterpret_cast<std::uintptr_t>(mapping) % kHugePage);
  char* block = static_cast<char*>(mapping) + head;
  if (head > 0) munmap(mapping, head);
  munmap(block + bytes, excess - head);
#ifdef MADV_HUGEPAGE
  madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

// ThreadSanitizer does not see mremap, and would blame a later block for this one's past.
#if defined(__SANITIZE_THREAD__) || !defined(MREMAP_FIXED)
#define SAMPAN_MOVES_PAGES 0
#elif defined(__has_feature)
#define SAMPAN_MOVES_PAGES !__has_feature(thread_sanitizer)
#else
#define SAMPAN_MOVES_PAGES 1
#endif

}  // namespace

Index system_block_bytes(Index wanted) {
  return is_mapped(wanted) ? divide_up(wanted, kPage) * kPage : std::max<Index>(wanted, 1);
}

void* system_block(Index bytes) {
  return is_mapped(bytes) ? mapped_block(bytes) : aligned_block(bytes);
}

void* enlarged_block(Block smaller, Index bytes) {
#if SAMPAN_MOVES_PAGES
  // A failed move may have unmapped its place, which another thread may own by now. So that place
  // is left alone, at the cost of addresses only, and no move is tried again.
  static std::atomic<bool> moves_fail = false;
  if (void* place = moves_fail ? nullptr : mapped_block(bytes)) {
    if (mremap(smaller.data, smaller.bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place) {
      return place;
    }
    moves_fail = true;
  }
#endif
  return_to_system(smaller);
  return system_block(bytes);
}

void return_to_system(Block block) {
  if (is_mapped(block.bytes)) {
    munmap(block.data, block.bytes);
  } else {
    std::free(block.data);
  }
}

}  // namespace sampan
