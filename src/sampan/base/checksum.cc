#include "sampan/base/checksum.h"

#include <array>

namespace sampan {
namespace {

constexpr std::size_t kStride = 16;
constexpr std::uint32_t kPolynomial = 0xEDB88320;

// Table k gives the remainder of a byte that k zero bytes follow, so that the bytes of one stride
// can be looked up independently.
constexpr auto kTables = [] {
  std::array<std::array<std::uint32_t, 256>, kStride> tables{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t remainder = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) {
        remainder = (remainder >> 1) ^ ((remainder & 1) * kPolynomial);
      }
      table[byte] = remainder;
    }
  }
  return tables;
}();

}  // namespace

std::uint32_t crc32(std::string_view bytes, std::uint32_t before) {
  std::uint32_t remainder = ~before;
  for (; bytes.size() >= kStride; bytes.remove_prefix(kStride)) {
    std::uint32_t next = 0;
#pragma GCC unroll 16
    for (std::size_t i = kStride; i-- > 0;) {
      const std::uint32_t carried = i < 4 ? remainder >> (8 * i) : 0;
      next ^= kTables[kStride - 1 - i][static_cast<std::uint8_t>(bytes[i] ^ carried)];
    }
    remainder = next;
  }
  for (const char byte : bytes) {
    remainder = (remainder >> 8) ^ kTables[0][static_cast<std::uint8_t>(byte ^ remainder)];
  }
  return ~remainder;
}

}  // namespace sampan
