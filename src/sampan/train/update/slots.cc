#include "sampan/train/update/slots.h"

#include <algorithm>

#include "sampan/backend/device_batch.h"
#include "sampan/backend/elementwise.h"
#include "sampan/base/system_block.h"
#include "sampan/train/update/arrays.h"

namespace sampan {
namespace {

// Threads that meet on a new huge page all wait while it is cleared, so growing state takes a page
// for each of them at once. That at most doubles it.
Index clear_ahead(Index items) {
  constexpr Index kPageItems = kHugePage / sizeof(Real);
  const Index step = kPageItems * std::min<Index>(thread_count(), items / kPageItems + 1);
  return items < kPageItems ? items : divide_up(items, step) * step;
}

}  // namespace

Slots::Slots(const OptimizerSettings& settings, const ParameterSettings& own, Index width)
    : width_(width), has_sums_(settings.average_window > 0) {
  const Method method = settings.method;
  const bool has_first =
      settings.is_adam_like() || method == Method::kRmsProp || method == Method::kAdaDelta;
  moments_ = {Moment{"velocity", own.momentum != 0}, Moment{"first", has_first},
              Moment{"second", method != Method::kMomentum}};
}

bool Slots::has_moments() const {
  return std::any_of(moments_.begin(), moments_.end(), [](const Moment& m) { return m.needed; });
}

void Slots::reserve(Index capacity) {
  if (capacity * width_ <= capacity_) return;
  cleared_ = count_ * width_;
  const auto grow = [&](auto& array) {
    sampan::reserve(array, count_ * width_, capacity * width_);
  };
  for (Moment& moment : moments_) {
    if (moment.needed) grow(moment.items);
  }
  if (has_sums_) {
    grow(sums_);
    grow(previous_sums_);
  }
  capacity_ = capacity * width_;
}

void Slots::extend(Index count) {
  if (count == count_) return;
  count_ = count;
  if (count * width_ <= cleared_) return;
  const Index end = std::min(capacity_, clear_ahead(count * width_));
  const auto clear = [&](auto& array) {
    if (array.allocated()) fill_zeros(array.data() + cleared_, end - cleared_);
  };
  for (Moment& moment : moments_) clear(moment.items);
  clear(sums_);
  clear(previous_sums_);
  cleared_ = end;
}

UpdateArrays Slots::arrays(Real* weights, const Real* gradient) const {
  const auto& [velocity, first, second] = moments_;
  return {weights, gradient, velocity.items.data(), first.items.data(), second.items.data()};
}

Array<Real> Slots::velocity() const {
  const Array<Real>& items = moments_[0].items;
  return items.allocated() ? items.slice({0, count_ * width_}) : items;
}

void Slots::add_to_sums(Range slots, const Real* weights, Index times) {
  double* sums = sums_.data() + (slots.begin * width_);
  const Index size = slots.size() * width_;
  const auto factor = static_cast<double>(times);
  if (const Accelerator* gpu = active_gpu()) {
    gpu->kernels().batch->add_to_sums(sums, weights, size, factor);
    return;
  }
  for (Index i = 0; i < size; ++i) sums[i] += factor * weights[i];
}

void Slots::set_previous_sums(Index slot, const Real* weights, Index times) {
  Real* sums = previous_sums_.data() + (slot * width_);
  if (active_gpu() != nullptr) {
    const ElementwiseProgram scaled{
        1, {{.opcode = Opcode::kAffine, .a = 0, .alpha = static_cast<Real>(times)}}, {1}};
    const Operand row{weights};
    active_backend().elementwise->run(scaled, {&row, 1}, {&sums, 1}, 1, width_);
    return;
  }
  for (Index i = 0; i < width_; ++i) sums[i] = static_cast<Real>(times) * weights[i];
}

void Slots::write_average(Range elements, Index batches, Real* out) const {
  if (const Accelerator* gpu = active_gpu()) {
    gpu->kernels().batch->take_sums(sums_.data() + elements.begin,
                                    previous_sums_.data() + elements.begin, elements.size(),
                                    static_cast<double>(batches), out);
    return;
  }
  for (Index i = 0; i < elements.size(); ++i) {
    const double sum = sums_[elements.begin + i] + previous_sums_[elements.begin + i];
    out[i] = static_cast<Real>(sum / static_cast<double>(batches));
  }
}

void Slots::turn_window() {
  if (const Accelerator* gpu = active_gpu()) {
    gpu->kernels().batch->take_sums(sums_.data(), nullptr, count_ * width_, 1,
                                    previous_sums_.data());
    fill_zeros(sums_.data(), count_ * width_);
    return;
  }
  parallel_ranges(count_ * width_, 3, [&](Range part) {
    for (Index i = part.begin; i < part.end; ++i) {
      previous_sums_[i] = static_cast<Real>(sums_[i]);
      sums_[i] = 0;
    }
  });
}

void Slots::save(const std::string& prefix, OptimizerState& state) const {
  if (count_ == 0) return;
  const Range used{0, count_ * width_};
  for (const Moment& moment : moments_) {
    if (moment.needed)
      state.reals[prefix + moment.name] = moved_to(nullptr, moment.items.slice(used));
  }
  if (!has_sums_) return;
  state.doubles[prefix + "sums"] = moved_to(nullptr, sums_.slice(used));
  state.reals[prefix + "previous_sums"] = moved_to(nullptr, previous_sums_.slice(used));
}

void Slots::restore(const std::string& prefix, const OptimizerState& saved, Index count) {
  const Index size = count * width_;
  count_ = count;
  capacity_ = cleared_ = size;
  if (count == 0) return;
  for (Moment& moment : moments_) {
    if (moment.needed)
      moment.items = moved_to(active_gpu(), saved_array(saved.reals, prefix + moment.name, size));
  }
  if (!has_sums_) return;
  sums_ = moved_to(active_gpu(), saved_array(saved.doubles, prefix + "sums", size));
  previous_sums_ = moved_to(active_gpu(), saved_array(saved.reals, prefix + "previous_sums", size));
}

}  // namespace sampan
