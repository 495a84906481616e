#include "sampan/train/update/slots.h"

#include <algorithm>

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
  active_backend().update->add_to_sums(sums_.data() + (slots.begin * width_), weights,
                                       slots.size() * width_, static_cast<double>(times));
}

void Slots::set_previous_sums(Range slots, const Real* weights, Index times) {
  Real* sums = previous_sums_.data() + (slots.begin * width_);
  const ElementwiseProgram scaled{
      1, {{.opcode = Opcode::kAffine, .a = 0, .alpha = static_cast<Real>(times)}}, {1}};
  const Operand rows{weights};
  active_backend().elementwise->run(scaled, {&rows, 1}, {&sums, 1}, slots.size(), width_);
}

void Slots::write_average(Range elements, Index batches, Real* out) const {
  active_backend().update->take_sums(sums_.data() + elements.begin,
                                     previous_sums_.data() + elements.begin, elements.size(),
                                     static_cast<double>(batches), out);
}

void Slots::turn_window() {
  parallel_ranges(count_ * width_, 3, [&](Range part) {
    active_backend().update->take_sums(sums_.data() + part.begin, nullptr, part.size(), 1,
                                       previous_sums_.data() + part.begin);
  });
  fill_zeros(sums_.data(), count_ * width_);
}

void Slots::save(const std::string& prefix, OptimizerState& state) const {
  if (count_ == 0) return;
  const Range used{0, count_ * width_};
  for (const Moment& moment : moments_) {
    if (moment.needed) state.reals[prefix + moment.name] = to_host(moment.items.slice(used));
  }
  if (!has_sums_) return;
  state.doubles[prefix + "sums"] = to_host(sums_.slice(used));
  state.reals[prefix + "previous_sums"] = to_host(previous_sums_.slice(used));
}

void Slots::restore(const std::string& prefix, const OptimizerState& saved, Index count) {
  const Index size = count * width_;
  count_ = count;
  capacity_ = cleared_ = size;
  if (count == 0) return;
  for (Moment& moment : moments_) {
    if (moment.needed)
      moment.items = to_active_memory(saved_array(saved.reals, prefix + moment.name, size));
  }
  if (!has_sums_) return;
  sums_ = to_active_memory(saved_array(saved.doubles, prefix + "sums", size));
  previous_sums_ = to_active_memory(saved_array(saved.reals, prefix + "previous_sums", size));
}

}  // namespace sampan
