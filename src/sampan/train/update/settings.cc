#include "sampan/train/update/settings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "sampan/base/error.h"

namespace sampan {
namespace {

// In the order of their enums.
constexpr std::array kMethodNames{"momentum", "adagrad", "decayed_adagrad", "rmsprop",
                                  "adadelta", "adam",    "adamw",           "adamax"};
constexpr std::array kMethodTitles{"Momentum", "AdaGrad", "DecayedAdaGrad", "RMSProp",
                                   "AdaDelta", "Adam",    "AdamW",          "Adamax"};
constexpr std::array kShapeNames{"constant", "poly",   "caffe_poly",  "exp",     "discexp",
                                 "linear",   "manual", "pass_manual", "function"};

template <class Enum>
Enum choice(const Attributes& settings, const char* setting, const char* otherwise,
            std::span<const char* const> names) {
  const std::string wanted = settings.string(setting, otherwise);
  std::string accepted;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (wanted == names[i]) return static_cast<Enum>(i);
    accepted += text(i == 0 ? "" : ", ", names[i]);
  }
  throw ModelError(
      text("the optimizer's ", setting, " is '", wanted, "', but must be one of ", accepted));
}

constexpr Bounds kFinite{"a finite number", [](double) { return true; }};
constexpr Bounds kNotNegative{"a finite number, 0 or more", [](double x) { return x >= 0; }};
constexpr Bounds kPositive{"a finite number above 0", [](double x) { return x > 0; }};
constexpr Bounds kUpToOne{"a number from 0 to 1", [](double x) { return x >= 0 && x <= 1; }};
constexpr Bounds kBelowOne{"a number, 0 or more and below 1",
                           [](double x) { return x >= 0 && x < 1; }};
constexpr Bounds kWhole{"a whole number, 1 or more",
                        [](double x) { return x >= 1 && x == std::floor(x); }};

void require_within(Bounds bounds, const ParameterSpec& spec, const char* setting, double value) {
  if (bounds.contain(value)) return;
  throw ModelError(text("parameter '", spec.name, "': ", setting, " is ", value, ", but must be ",
                        bounds.accepted));
}

}  // namespace

Bounds setting_bounds(std::string_view name, std::string_view schedule) {
  const bool exponential = schedule == "exp" || schedule == "discexp";
  if (name == "learning_rate_decay_a") {
    if (schedule == "caffe_poly") return kPositive;
    return exponential ? kNotNegative : kFinite;
  }
  if (name == "learning_rate_decay_b") return exponential ? kPositive : kFinite;
  if (name == "beta1" || name == "beta2") return kBelowOne;
  if (name == "momentum" || name == "rho") return kUpToOne;
  if (name == "epsilon" || name == "clip_norm") return kPositive;
  if (name.starts_with("num_batches_per_")) return kWhole;
  // Classic programs switch these off with any number that is not positive.
  if (name == "gradient_clipping_threshold" || name == "average_window") return kFinite;
  return kNotNegative;
}

std::vector<std::string> schedule_names() { return {kShapeNames.begin(), kShapeNames.end() - 1}; }

RateSchedule::RateSchedule(const Attributes& settings)
    : shape_(choice<Shape>(settings, "learning_rate_schedule", "poly", kShapeNames)),
      a_(settings.real("learning_rate_decay_a", 0)),
      b_(settings.real("learning_rate_decay_b", 0)),
      ends_(settings.reals("schedule_ends")),
      factors_(settings.reals("schedule_factors")),
      has_stray_segments_(settings.has("learning_rate_args")) {
  const bool manual = shape_ == Shape::kManual || shape_ == Shape::kPassManual;
  if (manual && (ends_.empty() || ends_.size() != factors_.size())) {
    throw ModelError(text("the optimizer's manual schedule has ", ends_.size(), " ends and ",
                          factors_.size(),
                          " factors, but needs as many of each, and at least one"));
  }
}

double RateSchedule::factor_at(double position) const {
  for (std::size_t i = 0; i < ends_.size(); ++i) {
    if (position <= ends_[i]) return factors_[i];
  }
  return factors_.back();
}

double RateSchedule::rate(double base, Index samples, Index pass) const {
  const auto n = static_cast<double>(samples);
  switch (shape_) {
    case Shape::kPoly:
      return base * std::pow(1 + (a_ * n), -b_);
    case Shape::kCaffePoly:
      return n > a_ ? 0 : base * std::pow(1 - (n / a_), b_);
    case Shape::kExp:
      return base * std::pow(a_, n / b_);
    case Shape::kDiscExp:
      return base * std::pow(a_, std::floor(n / b_));
    case Shape::kLinear:
      return std::max(base - (a_ * n), b_);
    case Shape::kManual:
      return base * factor_at(n);
    case Shape::kPassManual:
      return base * factor_at(static_cast<double>(pass));
    default:
      return base;
  }
}

bool RateSchedule::varies() const {
  if (shape_ == Shape::kPoly) return a_ != 0 && b_ != 0;
  return shape_ != Shape::kConstant && shape_ != Shape::kFunction;
}

const char* RateSchedule::unread_setting() const {
  if (has_stray_segments_) return "learning_rate_args";
  if (varies() && ends_.empty()) return nullptr;
  if (a_ != 0) return "learning_rate_decay_a";
  return b_ != 0 ? "learning_rate_decay_b" : nullptr;
}

OptimizerSettings::OptimizerSettings(const Attributes& settings)
    : method(choice<Method>(settings, "method", "momentum", kMethodNames)),
      schedule(settings),
      learning_rate(settings.real("learning_rate", 1e-3)),
      momentum(settings.real("momentum", 0)),
      l2_rate(settings.real("l2_rate", 0)),
      clip(settings.real("gradient_clipping_threshold", 0)),
      clip_norm(settings.real("clip_norm", 0)),
      rho(settings.real("rho", 0.95)),
      beta1(settings.real("beta1", 0.9)),
      beta2(settings.real("beta2", 0.999)),
      // An epsilon that rounded to zero would give 0 / 0.
      epsilon(std::max<double>(settings.real("epsilon", is_adam_like() ? 1e-8 : 1e-6),
                               std::numeric_limits<Real>::min())),
      weight_decay(settings.real("weight_decay", 0)),
      average_window(settings.real("average_window", 0)),
      max_average_window(settings.real("max_average_window", -1)),
      late_momentum(settings.flag("sparse")),
      lazy(settings.flag("lazy")) {}

bool OptimizerSettings::is_adam_like() const {
  return method == Method::kAdam || method == Method::kAdamW || method == Method::kAdamax;
}

bool OptimizerSettings::updates_rows() const {
  if (method == Method::kAdam) return lazy;
  return method != Method::kAdamax && method != Method::kAdaDelta;
}

ParameterSettings::ParameterSettings(const OptimizerSettings& settings, const ParameterSpec& spec)
    : by_rows(spec.sparse_update && settings.updates_rows()),
      rate_factor(spec.learning_rate),
      momentum(spec.momentum.value_or(settings.momentum)),
      clip(spec.gradient_clipping_threshold.value_or(settings.clip)),
      decay_l1(spec.decay_rate_l1) {
  require_within(kNotNegative, spec, "learning_rate", rate_factor);
  require_within(kNotNegative, spec, "momentum", momentum);
  require_within(kNotNegative, spec, "l1_rate", spec.decay_rate_l1);
  require_within(kNotNegative, spec, "l2_rate", spec.decay_rate.value_or(0));
  require_within(kUpToOne, spec, "sparsity_ratio", spec.sparsity_ratio.value_or(0));
  if (!(clip > 0) || clip > std::numeric_limits<Real>::max()) {
    clip = std::numeric_limits<double>::infinity();
  }

  // Proximal decay at Adam's base rate would be no L2, so its rows take the term when they step.
  const bool l2_is_proximal = decay_l1 > 0 || (by_rows && !settings.is_adam_like());
  (l2_is_proximal ? decay_l2 : decay) = spec.decay_rate.value_or(settings.l2_rate);
  if (has_proximal_decay() && momentum != 0) {
    throw ModelError(text("parameter '", spec.name, "' has momentum ", momentum,
                          ", which cannot be combined with ",
                          decay_l1 > 0 ? "l1_rate" : "L2 regularisation under sparse_update",
                          "; give it Param(momentum=0), or drop the regularisation"));
  }
  if (settings.is_adam_like()) momentum = 0;
  late_momentum = by_rows && settings.late_momentum && momentum > 0;
}

std::vector<std::string> setting_warnings(const OptimizerSettings& settings,
                                          const std::vector<ParameterSpec>& parameters) {
  const char* title = kMethodTitles[static_cast<int>(settings.method)];
  const auto first = [&](bool (*holds)(const ParameterSpec&)) {
    const auto found = std::find_if(parameters.begin(), parameters.end(), holds);
    return found == parameters.end() ? nullptr : &*found;
  };
  const auto* with_momentum = first([](const auto& p) { return p.momentum.value_or(0) != 0; });
  const auto* sparse = first([](const auto& p) { return p.sparse_update; });

  std::vector<std::string> warnings;
  if (settings.is_adam_like() && with_momentum != nullptr) {
    warnings.push_back(text(title, " has beta1 in place of momentum, such as that of parameter '",
                            with_momentum->name, "'"));
  }
  if (const char* setting = settings.schedule.unread_setting()) {
    warnings.push_back(text(setting,
                            " is not in the formula of this learning_rate_schedule; 'poly' "
                            "needs both decay values, and only 'manual' and "
                            "'pass_manual' read learning_rate_args"));
  }
  if (sparse != nullptr && !settings.updates_rows()) {
    warnings.push_back(text(title, " visits all rows of parameter '", sparse->name,
                            "' at every step, which is slow; Adam(lazy=True), AdamW and AdaGrad "
                            "visit only the rows in the batch"));
  }
  return warnings;
}

}  // namespace sampan
