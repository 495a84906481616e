#include "sampan/train/update/overflow.h"

#include <cmath>

#include "sampan/base/error.h"
#include "sampan/train/update/gradient.h"

namespace sampan {
namespace {

constexpr double kLargest = std::numeric_limits<Real>::max();
// A smaller step is lost in rounding when added to the largest weight, so the sum is finite.
constexpr double kLargestStep = kLargest * std::numeric_limits<Real>::epsilon() / 8;

}  // namespace

void OverflowGuard::check(const OptimizerSettings& settings, const Updater& updater,
                          const ParameterSet& parameters, const std::string& name, double rate,
                          double largest) {
  const ParameterSettings& own = updater.own();
  const bool adaptive = settings.method != Method::kMomentum;
  const bool adam_like = settings.is_adam_like();
  const double speed = rate * (adaptive && !adam_like ? 1 / std::sqrt(settings.epsilon) : 1);
  const double push = adam_like ? 1 : largest;
  // AdamW's decay makes a weight grow only if it overshoots zero by more than the weight.
  const double decay = own.decay + (rate * settings.weight_decay > 2 ? settings.weight_decay : 0);
  bounds_weights_ = decay > 0;

  const auto is_safe = [&] {
    const double pull = bounds_weights_ ? decay * bounds_.weight : 0;
    after_step_.velocity = (own.momentum * bounds_.velocity) + (speed * (push + pull));
    after_step_.weight = bounds_.weight + after_step_.velocity;
    const double squared = largest + (adam_like ? own.decay * bounds_.weight : 0);
    return after_step_.velocity < kLargestStep && speed < kLargestStep && pull < kLargestStep &&
           (!adaptive || squared < std::sqrt(kLargest) / 4);
  };
  const bool bounds_hold = !bounds_weights_ || version_ == parameters.version(name);
  if (bounds_hold && is_safe()) return;

  bounds_.velocity = largest_of(updater.slots().velocity());
  if (bounds_weights_) bounds_.weight = largest_of(parameters.value(name).reals);
  if (is_safe()) return;
  throw NumericError(text("the step for parameter '", name,
                          "' would overflow: its gradient reaches ", largest,
                          bounds_weights_ ? text(", its decayed values ", bounds_.weight) : "",
                          " and its learning rate is ", rate,
                          "; lower the learning rate, or set gradient_clipping_threshold"));
}

void OverflowGuard::commit(std::uint64_t version) {
  bounds_ = after_step_;
  version_ = bounds_weights_ ? std::optional(version) : std::nullopt;
}

}  // namespace sampan
