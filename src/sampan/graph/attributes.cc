#include "sampan/graph/attributes.h"

#include <algorithm>
#include <cmath>

#include "sampan/base/error.h"

namespace sampan {

Attributes::Attributes(std::string owner, std::map<std::string, Entry, std::less<>> entries)
    : owner_(std::move(owner)), entries_(std::move(entries)) {}

const Attributes::Entry* Attributes::find(std::string_view name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : &found->second;
}

Index Attributes::whole(std::string_view name, double number) const {
  if (number != std::floor(number) || std::abs(number) > 0x1p53) {
    throw ModelError(text(owner_, ": ", name, " is ", number, ", but must be a whole number"));
  }
  return static_cast<Index>(number);
}

bool Attributes::has(std::string_view name) const { return find(name) != nullptr; }

double Attributes::real(std::string_view name) const {
  const Entry* entry = find(name);
  if (entry == nullptr || entry->numbers.size() != 1) {
    throw ModelError(text(owner_, ": ", name, " must be given, as one number"));
  }
  return entry->numbers[0];
}

double Attributes::real(std::string_view name, double otherwise) const {
  return has(name) ? real(name) : otherwise;
}

Index Attributes::integer(std::string_view name) const { return whole(name, real(name)); }

Index Attributes::integer(std::string_view name, Index otherwise) const {
  return has(name) ? integer(name) : otherwise;
}

bool Attributes::flag(std::string_view name, bool otherwise) const {
  return has(name) ? real(name) != 0 : otherwise;
}

const std::string& Attributes::string(std::string_view name) const {
  const Entry* entry = find(name);
  if (entry == nullptr || entry->strings.size() != 1) {
    throw ModelError(text(owner_, ": ", name, " must be given, as one string"));
  }
  return entry->strings[0];
}

std::string Attributes::string(std::string_view name, const char* otherwise) const {
  return has(name) ? string(name) : otherwise;
}

std::vector<double> Attributes::reals(std::string_view name) const {
  const Entry* entry = find(name);
  if (entry == nullptr) return {};
  if (!entry->strings.empty()) throw ModelError(text(owner_, ": ", name, " must hold numbers"));
  return entry->numbers;
}

std::vector<Index> Attributes::integers(std::string_view name) const {
  std::vector<Index> result;
  for (const double number : reals(name)) result.push_back(whole(name, number));
  return result;
}

std::vector<std::string> Attributes::strings(std::string_view name) const {
  const Entry* entry = find(name);
  if (entry == nullptr) return {};
  if (!entry->numbers.empty()) throw ModelError(text(owner_, ": ", name, " must hold strings"));
  return entry->strings;
}

void Attributes::require_exactly(const std::vector<AttributeSpec>& specs) const {
  for (const auto& [name, entry] : entries_) {
    if (std::ranges::count(specs, name, &AttributeSpec::name) == 0) {
      throw ModelError(
          text(owner_, ": this release of Sampan knows no attribute '", name, "' of it"));
    }
  }
  using enum AttributeSpec::Type;
  for (const auto& [name, type] : specs) {
    if (!has(name)) throw ModelError(text(owner_, ": ", name, " must be given"));
    if (type == kFlag || type == kReal) real(name);
    if (type == kInteger) integer(name);
    if (type == kIntegers) integers(name);
    if (type == kReals) reals(name);
  }
}

}  // namespace sampan
