#include "sampan/train/shard.h"

#include <algorithm>

#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"

namespace sampan {

Shard::Shard(const Attributes& settings, const std::vector<ParameterSpec>& shares)
    : optimizer_(settings, shares) {
  for (ParameterSpec share : shares) {
    share.initial_mean = share.initial_std = 0;
    values_.declare(share);
    values_.reserve_write(share.name);  // a share that is too large is refused now
  }
}

void Shard::require_inside(const std::string& name, Index first, Index count) const {
  const Index size = values_.spec(name).size();
  if (first >= 0 && count >= 0 && first <= size - count) return;
  throw ModelError(text("this server holds ", size, " elements of parameter '", name, "', so ",
                        count, " from element ", first, " on lie outside"));
}

void Shard::write(const std::string& name, Index first, std::span<const Real> items) {
  require_inside(name, first, std::ssize(items));
  values_.update(name,
                 [&](Real* values) { std::copy(items.begin(), items.end(), values + first); });
}

void Shard::draw(const std::string& name, Index first, const InitialValues& initial,
                 std::span<const Index> rows) {
  const Index width = initial.width();
  require_inside(name, checked_product(first, width), checked_product(std::ssize(rows), width));
  values_.update(name, [&](Real* values) {
    parallel_ranges(std::ssize(rows), 16 * width, [&](Range part) {
      initial.read(&rows[part.begin], part.size(), values + ((first + part.begin) * width));
    });
  });
}

void Shard::set_mask(const std::string& name, Array<Index> words) {
  OptimizerState state = optimizer_.state();
  state.integers[text("parameters/", name, "/mask")] = std::move(words);
  restore(state);
}

void Shard::blend(const std::string& name, Real keep, std::span<const Real> add) {
  require_inside(name, 0, std::ssize(add));
  values_.update(name, [&](Real* moving) {
    for (std::size_t i = 0; i < add.size(); ++i) moving[i] = (keep * moving[i]) + add[i];
  });
}

double Shard::check(Gradients gradients, Index samples, std::optional<double> rate) {
  const FlushDenormals flush;
  checked_.reset();
  if (rate) optimizer_.set_rate(*rate);
  optimizer_.check(values_, gradients, samples);
  checked_ = Checked{std::move(gradients), samples};
  return optimizer_.gradient_norm();
}

void Shard::commit(double norm) {
  if (!checked_) throw Error("no step is waiting to be committed");
  // No less than this shard's own, which the check for overflow has assumed.
  optimizer_.clip_to_norm(std::max(optimizer_.gradient_norm(), norm));
  optimizer_.commit(values_, checked_->gradients, checked_->samples);
  checked_.reset();
}

void Shard::begin_training() {
  checked_.reset();
  optimizer_.begin_training(values_);
}

void Shard::catch_up() { optimizer_.catch_up(values_); }

void Shard::end_pass() { optimizer_.end_pass(values_); }

Array<Real> Shard::saved_part(const std::string& name, Range elements) const {
  require_inside(name, elements.begin, elements.size());
  return optimizer_.saved_part(values_, name, elements);
}

void Shard::restore(const OptimizerState& saved) {
  optimizer_.restore(saved);
  checked_.reset();
}

}  // namespace sampan
