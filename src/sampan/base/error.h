#pragma once

#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace sampan {

// The classes below mirror those of the Python package.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A network that cannot work.
class ModelError : public Error {
 public:
  using Error::Error;
};

// A bad sample.
class DataError : public Error {
 public:
  using Error::Error;
};

// NaN or infinity in a cost or a gradient.
class NumericError : public Error {
 public:
  using Error::Error;
};

// A damaged, foreign or too new file.
class FormatError : public Error {
 public:
  using Error::Error;
};

// An allocation that failed; the message gives the bytes.
class MemoryError : public Error {
 public:
  using Error::Error;
};

namespace detail {

// One argument of text(): a string or a number.
class TextPart {
 public:
  template <class T>
  explicit TextPart(const T& part) {
    if constexpr (std::is_floating_point_v<T>) {
      kind_ = Kind::kReal;
      real_ = part;
    } else if constexpr (std::is_integral_v<T>) {
      kind_ = Kind::kInteger;
      integer_ = static_cast<long long>(part);
    } else {
      string_ = part;
    }
  }

  void append_to(std::string& result) const;

 private:
  enum class Kind : char { kString, kInteger, kReal };
  Kind kind_ = Kind::kString;
  std::string_view string_;
  long long integer_ = 0;
  double real_ = 0;
};

std::string join(std::initializer_list<TextPart> parts);

}  // namespace detail

// Joins strings and numbers into a message.
template <class... Parts>
std::string text(const Parts&... parts) {
  return detail::join({detail::TextPart(parts)...});
}

// Checks an invariant of our own. Unlike assert, it leaves the host process alive.
inline void expect(bool holds, const char* invariant) {
  if (!holds) throw std::logic_error(text("internal error, please report it: ", invariant));
}

}  // namespace sampan
