#pragma once

#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sampan/base/types.h"

namespace sampan {

struct AttributeSpec {
  enum class Type : char { kFlag, kInteger, kIntegers, kReal, kReals };

  std::string_view name;
  Type type;
};

// The settings of an op in a graph, by name.
using OpAttributes =
    std::map<std::string_view, std::variant<bool, Index, double, std::string_view,
                                            std::vector<Index>, std::vector<Real>>>;

// A layer's or an op's arguments by name. Booleans are numbers. A getter throws ModelError, naming
// the owner, if the argument is missing and has no default, or has the wrong type.
class Attributes {
 public:
  struct Entry {
    std::vector<double> numbers;
    std::vector<std::string> strings;
  };

  Attributes() = default;
  Attributes(std::string owner, std::map<std::string, Entry, std::less<>> entries);

  bool has(std::string_view name) const;
  double real(std::string_view name) const;
  double real(std::string_view name, double otherwise) const;
  Index integer(std::string_view name) const;
  Index integer(std::string_view name, Index otherwise) const;
  bool flag(std::string_view name, bool otherwise = false) const;
  const std::string& string(std::string_view name) const;
  std::string string(std::string_view name, const char* otherwise) const;
  // Lists are empty if missing.
  std::vector<double> reals(std::string_view name) const;
  std::vector<Index> integers(std::string_view name) const;
  std::vector<std::string> strings(std::string_view name) const;

  // Throws unless it has just these, each of its type.
  void require_exactly(const std::vector<AttributeSpec>& specs) const;

 private:
  const Entry* find(std::string_view name) const;
  Index whole(std::string_view name, double number) const;

  std::string owner_;
  std::map<std::string, Entry, std::less<>> entries_;
};

}  // namespace sampan
