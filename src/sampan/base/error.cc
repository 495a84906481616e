#include "sampan/base/error.h"

#include <array>
#include <charconv>

namespace sampan::detail {

void TextPart::append_to(std::string& result) const {
  if (kind_ == Kind::kString) {
    result += string_;
  } else if (kind_ == Kind::kInteger) {
    result += std::to_string(integer_);
  } else {
    std::array<char, 32> digits{};
    result.append(
        digits.begin(),
        std::to_chars(digits.begin(), digits.end(), real_, std::chars_format::general, 7).ptr);
  }
}

std::string join(std::initializer_list<TextPart> parts) {
  std::string result;
  for (const TextPart& part : parts) part.append_to(result);
  return result;
}

}  // namespace sampan::detail
