#include "sampan/train/update/updater.h"

#include <cmath>

namespace sampan {
namespace {

UpdateRule rule_of(Method method, bool late_momentum) {
  switch (method) {
    case Method::kAdaGrad:
    case Method::kDecayedAdaGrad:
      return UpdateRule::kAdaGrad;
    case Method::kRmsProp:
      return UpdateRule::kRmsProp;
    case Method::kAdaDelta:
      return UpdateRule::kAdaDelta;
    case Method::kAdam:
    case Method::kAdamW:
      return UpdateRule::kAdam;
    case Method::kAdamax:
      return UpdateRule::kAdamax;
    case Method::kMomentum:
      break;
  }
  return late_momentum ? UpdateRule::kLateMomentum : UpdateRule::kMomentum;
}

Real real(double number) { return static_cast<Real>(number); }

}  // namespace

Updater::Updater(const OptimizerSettings& settings, const ParameterSpec& spec)
    : settings_(settings),
      own_(settings, spec),
      name_(spec.name),
      rows_(spec.rows()),
      width_(spec.width()),
      slots_(settings, own_, width_) {}

UpdateStep Updater::step_constants(double gradient_scale, const Progress& now) const {
  const UpdateRule rule = rule_of(settings_.method, own_.late_momentum);
  const double rate = now.rate * own_.rate_factor;
  const double weight_decay_rate = now.weight_decay_rate * own_.rate_factor;
  const double first_keep = settings_.is_adam_like() ? settings_.beta1 : settings_.rho;

  // Adam's running means start at zero, and so are too small at first.
  const auto t = static_cast<double>(std::max<Index>(now.batches, 1));
  double correction = settings_.is_adam_like() ? 1 / (1 - std::pow(settings_.beta1, t)) : 1;
  if (rule == UpdateRule::kAdam) correction *= std::sqrt(1 - std::pow(settings_.beta2, t));
  return {
      .rule = rule,
      .gradient_scale = real(gradient_scale),
      .clip = real(own_.clip),
      .rate = real(rate * correction),
      .momentum = real(own_.momentum),
      .decay = real(own_.decay),
      .first_keep = real(first_keep),
      .first_add = real(1 - first_keep),
      .epsilon = real(settings_.epsilon),
      .weight_keep = real(1 - (rate * settings_.weight_decay)),
      .decay_l1 = real(weight_decay_rate * own_.decay_l1),
      .decay_l2 = real(weight_decay_rate * own_.decay_l2),
  };
}

UpdateSpan Updater::span_factors(bool is_first_step) const {
  UpdateSpan span{.count = width_, .gradient = -1, .keep = 1, .add = 1, .batches = 1};
  const Method method = settings_.method;
  if (method == Method::kMomentum || method == Method::kAdaGrad) return span;
  const double keep = settings_.is_adam_like() ? settings_.beta2 : settings_.rho;
  const bool starts_whole = method == Method::kDecayedAdaGrad || method == Method::kRmsProp;
  span.keep = real(keep);
  span.add = starts_whole && is_first_step ? 1 : real(1 - keep);
  return span;
}

}  // namespace sampan
