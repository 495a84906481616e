#include "sampan/layers/description.h"

#include <algorithm>
#include <cmath>

#include "sampan/base/buffer.h"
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

int LayerSpec::find_role(std::string_view role) const {
  const auto found = std::find(roles.begin(), roles.end(), role);
  return found == roles.end() ? -1 : static_cast<int>(found - roles.begin());
}

std::string LayerSpec::title() const {
  return text(type, " layer '", name, "'", where.empty() ? "" : text(" (", where, ")"));
}

Index ParameterSpec::size() const { return checked_product(rows(), width()); }

Index ParameterSpec::rows() const { return dims.empty() ? 0 : dims[0]; }

Index ParameterSpec::width() const {
  Index product = 1;
  for (std::size_t i = 1; i < dims.size(); ++i) product = checked_product(product, dims[i]);
  return product;
}

}  // namespace sampan
