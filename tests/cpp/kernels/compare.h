#pragma once

#include <deque>
#include <initializer_list>
#include <limits>
#include <string>
#include <vector>

#include "sampan/backend/cpu/backends.h"
#include "sampan/base/function_ref.h"
#include "sampan/base/random.h"

namespace sampan::test {

using namespace cpu;

constexpr Real kNaN = std::numeric_limits<Real>::quiet_NaN();
constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
constexpr double kEpsilon = std::numeric_limits<Real>::epsilon();

// Around the lane counts of every instruction set.
constexpr std::initializer_list<Index> kWidths = {0,  1,  2,  3,  4,  7,   8,  15,
                                                  16, 17, 23, 64, 67, 131, 300};

// The arrays of one run of a case, with guard values around each. Every run gets the same items.
class Arena {
 public:
  // Uniform on [low, high).
  Real* random(Index size, double low = -1, double high = 1);
  // The same, with about one in nine replaced by NaN, an infinity, zero or a huge number.
  Real* wild(Index size, double low = -1, double high = 1);
  // Uniform on [low, high).
  Index* indices(Index size, Index low, Index high);

  // Describes the first overwritten guard, or the first item further from `expected`'s than
  // absolute + relative * |item|. Empty if there is none.
  std::string difference_from(const Arena& expected, double relative, double absolute) const;

 private:
  RandomKey next_key() { return RandomKey().child(reals_.size() + indices_.size()); }

  std::deque<std::vector<Real>> reals_;
  std::deque<std::vector<Index>> indices_;
};

// In units of kEpsilon.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

// Runs a case on every back end, and checks that each leaves the arrays as the reference does.
void compare_with_reference(const std::string& name, Tolerance tolerance,
                            FunctionRef<void(const CpuBackend&, Arena&)> run);

// Checks on every back end that computing `rows` rows in parts gives the bits of a single call.
// `run` makes its arrays, and then calls its kernel for each of the ranges that it is given.
void check_splits(const std::string& name, Index rows,
                  FunctionRef<void(const CpuBackend&, Arena&, const std::vector<Range>&)> run);

}  // namespace sampan::test
