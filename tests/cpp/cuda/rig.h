#pragma once

#include <doctest/doctest.h>

#include <deque>
#include <limits>
#include <string>
#include <vector>

#include "sampan/backend/device.h"
#include "sampan/backend/rows.h"
#include "sampan/base/error.h"
#include "sampan/base/function_ref.h"

namespace sampan::test {

constexpr Real kNaN = std::numeric_limits<Real>::quiet_NaN();
constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

// The module that SAMPAN_CUDA_MODULE names, or else the emulator.
const GpuModule& module();
// Its first device, selected.
Gpu& first_gpu();

// The arrays of one run of a case, on the CPU or on the GPU. Both runs get the same items.
class Side {
 public:
  explicit Side(bool on_gpu);
  ~Side();
  Side(const Side&) = delete;
  Side& operator=(const Side&) = delete;

  bool on_gpu() const { return on_gpu_; }
  // On the CPU, the reference kernels.
  const Backend& backend() const;

  Real* array(std::vector<Real> items);
  // Uniform on [low, high).
  Real* random(Index size, double low = -1, double high = 1);
  // Whole numbers from -2 to 2, which often tie, and a NaN now and then if asked.
  Real* tied(Index size, bool with_nan = false);
  // Host memory, which is spoilt before the queued work is waited for.
  Index* ids(std::vector<Index> items);
  Index* random_ids(Index size, Index low, Index high);
  // The starts of segments of these lengths, the first at `first`.
  Segments segments(Index first, const std::vector<Index>& lengths);
  // On the GPU: the thread's promise for the calls that follow.
  void join(Joining joining) const {
    if (on_gpu_) module().set_joining(joining);
  }
  // A result that is on the host already.
  void note(double result) { notes_.push_back(result); }

  // The notes, and then each array of ids and of numbers, with its guards.
  std::vector<std::vector<double>> results();

 private:
  RandomKey next_key() const { return RandomKey().child(arrays_.size() + ids_.size()); }

  bool on_gpu_;
  std::deque<std::vector<Real>> arrays_;
  std::vector<Real*> blocks_;
  std::deque<std::vector<Index>> ids_;
  std::vector<double> notes_;
};

// Checks that the case leaves the same arrays on both sides, to tolerance * (1 + |item|).
void compare_sides(const std::string& name, FunctionRef<void(Side&)> run, double tolerance = 2e-5);

}  // namespace sampan::test
