// Fetches the next weights into the second-level cache while tiles work on the present ones.

// Included once for each instruction set.
#if defined(SAMPAN_LOOKAHEAD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_LOOKAHEAD_INL_H
#undef SAMPAN_LOOKAHEAD_INL_H
#else
#define SAMPAN_LOOKAHEAD_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstdint>

#include "sampan/backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

// The rows of weights that a tile takes in one turn of its loop. A core that runs two threads has
// no room for many instructions beside the products.
constexpr Index kUnrolledRows = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 ? 4 : 1;

constexpr Index kLineBytes = 64;

// An address that is only fetched. It need not exist, hence the integer.
using Address = std::uintptr_t;

HWY_INLINE Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

// Each strip of rows fetches a share of the next panel, or the memory would be idle after the first
// strip. A core reads several streams much faster than one.
template <Index kRowBytes, Index kStreams>
class Lookahead {
 public:
  // For panels of `rows` rows.
  Lookahead(Index rows, Index strips)
      : spacing_(rows * kRowBytes / kStreams),
        share_(spacing_ / strips),
        step_(std::min(kLineBytes, divide_up(kUnrolledRows * kRowBytes, kStreams * strips))) {}

  void start(Address panel, Index strip) { address_ = panel + (strip * share_); }

  // Once for each kUnrolledRows of the present weights.
  HWY_INLINE void fetch() {
    SAMPAN_UNROLL for (Index stream = 0; stream < kStreams; ++stream) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      __builtin_prefetch(reinterpret_cast<const void*>(address_ + (stream * spacing_)), 0, 2);
    }
    address_ += step_;
  }

 private:
  Index spacing_;
  Index share_;
  Index step_;
  Address address_ = 0;
};

// With so many streams, `strips` strips fetch a whole panel between them.
constexpr Index streams_for(Index row_bytes, Index strips) {
  return divide_up(kUnrolledRows * row_bytes, kLineBytes * strips);
}

// Calls body(lookahead), with few more streams than are needed, since spare fetches slow the tiles.
template <Index kRowBytes, class Body>
HWY_INLINE void with_lookahead(Index rows, Index strips, const Body& body) {
  if (strips >= 16) return body(Lookahead<kRowBytes, streams_for(kRowBytes, 16)>(rows, strips));
  if (strips >= 6) return body(Lookahead<kRowBytes, streams_for(kRowBytes, 6)>(rows, strips));
  if (strips >= 3) return body(Lookahead<kRowBytes, streams_for(kRowBytes, 3)>(rows, strips));
  body(Lookahead<kRowBytes, streams_for(kRowBytes, 2)>(rows, strips));
}

struct NoLookahead {
  static void fetch() {}
};

// Notes that this thread begins a product on `weights`, and guesses those of its next one: a
// network takes its weights in the same order in every batch. A wrong guess only wastes a fetch.
inline Address guess_next_weights(const void* weights) {
  constexpr int kSlotBits = 10;
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  struct History {
    std::array<Address, 1 << kSlotBits> successors{};  // by a hash of the address
    std::uint64_t last_slot = 0;
  };
  thread_local History history;
  const Address present = address_of(weights);
  history.successors[history.last_slot] = present;
  history.last_slot = (present * kGoldenRatio) >> (64 - kSlotBits);
  const Address guess = history.successors[history.last_slot];
  return guess != 0 ? guess : present;
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
