#include "compare.h"

#include <doctest/doctest.h>

#include <array>
#include <cmath>

#include "sampan/base/error.h"

namespace sampan::test {
namespace {

// Guards would hide a stray read from AddressSanitizer. Their odd size misaligns the items.
constexpr Index kGuards = kBuffersAreCached ? 67 : 0;
constexpr Real kGuard = 7e30;

bool is_close(double actual, double expected, double relative, double absolute) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (std::isinf(expected)) return actual == expected;
  return std::abs(actual - expected) <= absolute + (relative * std::abs(expected));
}

void report(const std::string& name, const CpuBackend& backend, const std::string& difference) {
  CHECK_MESSAGE(difference.empty(), text(name, " on ", backend.name, ": ", difference));
}

}  // namespace

Real* Arena::random(Index size, double low, double high) {
  const RandomKey key = next_key();
  Real* items =
      reals_.emplace_back(std::max<Index>(size + (2 * kGuards), 1), kGuard).data() + kGuards;
  for (Index i = 0; i < size; ++i)
    items[i] = static_cast<Real>(low + ((high - low) * key.uniform(i)));
  return items;
}

Real* Arena::wild(Index size, double low, double high) {
  constexpr std::array<Real, 9> kSpecials{kNaN, kInfinity, -kInfinity, 0,   -0.0,
                                          1e30, -1e30,     200,        -200};
  Real* items = random(size, low, high);
  const RandomKey key = next_key().child("wild");
  for (Index i = 0; i < size; ++i) {
    const std::uint64_t draw = key.child(i).bits() % (9 * kSpecials.size());
    if (draw < kSpecials.size()) items[i] = kSpecials[draw];
  }
  return items;
}

Index* Arena::indices(Index size, Index low, Index high) {
  const RandomKey key = next_key();
  Index* items = indices_.emplace_back(size + (2 * kGuards), -7).data() + kGuards;
  for (Index i = 0; i < size; ++i)
    items[i] = low + static_cast<Index>(key.child(i).bits() % (high - low));
  return items;
}

std::string Arena::difference_from(const Arena& expected, double relative, double absolute) const {
  if (indices_ != expected.indices_) return "the indices differ";
  for (std::size_t array = 0; array < reals_.size(); ++array) {
    const std::vector<Real>& items = reals_[array];
    const auto size = static_cast<Index>(items.size());
    for (Index i = 0; i < size; ++i) {
      const Real wanted = i < kGuards || i >= size - kGuards ? kGuard : expected.reals_[array][i];
      if (items[i] == wanted ||
          (wanted != kGuard && is_close(items[i], wanted, relative, absolute)))
        continue;
      return text("item ", i - kGuards, " of array ", array, " is ", items[i], ", not ", wanted);
    }
  }
  return {};
}

void compare_with_reference(const std::string& name, Tolerance tolerance,
                            FunctionRef<void(const CpuBackend&, Arena&)> run) {
  Arena expected;
  run(*cpu_backends().back(), expected);
  for (const CpuBackend* backend : cpu_backends()) {
    if (backend == cpu_backends().back()) break;
    Arena actual;
    run(*backend, actual);
    report(name, *backend,
           actual.difference_from(expected, tolerance.relative * kEpsilon,
                                  tolerance.absolute * kEpsilon));
  }
}

void check_splits(const std::string& name, Index rows,
                  FunctionRef<void(const CpuBackend&, Arena&, const std::vector<Range>&)> run) {
  std::vector<Range> parts;
  for (Index row = 0, size = 1; row < rows; row += size++)
    parts.push_back({row, std::min(rows, row + size)});
  for (const CpuBackend* backend : cpu_backends()) {
    Arena whole;
    Arena split;
    run(*backend, whole, {{0, rows}});
    run(*backend, split, parts);
    report(name, *backend, split.difference_from(whole, 0, 0));
  }
}

}  // namespace sampan::test
