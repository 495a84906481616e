#pragma once

#include <cstdint>
#include <string_view>

#include "sampan/base/types.h"

namespace sampan {

// Random numbers are a pure function of a key, which is derived from what they are for (seed,
// batch, layer, sample, step, element). So threads, passes and resuming never change them.
class RandomKey {
 public:
  constexpr RandomKey() = default;
  constexpr explicit RandomKey(std::uint64_t bits) : bits_(bits) {}

  // The key of a numbered part of this key's purpose. The mixing constants are SplitMix64's.
  constexpr RandomKey child(std::uint64_t number) const {
    std::uint64_t z = bits_ + ((number + 1) * 0x9e3779b97f4a7c15ULL);
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
    return RandomKey(z ^ (z >> 31));
  }

  constexpr RandomKey child(std::string_view name) const {
    RandomKey key = child(name.size());
    for (const char letter : name) key = key.child(static_cast<unsigned char>(letter));
    return key;
  }

  constexpr std::uint64_t bits() const { return bits_; }

  // Draw number `element`, uniform on [0, 1).
  constexpr double uniform(Index element) const {
    return static_cast<double>(child(element).bits_ >> 11) * 0x1p-53;
  }

 private:
  std::uint64_t bits_ = 0;
};

}  // namespace sampan
