#pragma once

#include <cstdint>
#include <string_view>

namespace sampan {

// The CRC-32 of zlib and gzip. `before` is that of the bytes that precede these.
std::uint32_t crc32(std::string_view bytes, std::uint32_t before = 0);

}  // namespace sampan
