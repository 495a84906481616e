#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "sampan/layers/description.h"

namespace sampan {

enum class Method : char {
  kMomentum,
  kAdaGrad,
  kDecayedAdaGrad,
  kRmsProp,
  kAdaDelta,
  kAdam,
  kAdamW,
  kAdamax,
};

// The numbers that a setting may be.
struct Bounds {
  bool contain(double number) const { return std::isfinite(number) && holds(number); }

  const char* accepted;  // in words, for messages
  bool (*holds)(double);
};

// Those of learning_rate_decay_a and learning_rate_decay_b depend on the schedule.
Bounds setting_bounds(std::string_view name, std::string_view schedule = "");
// The values of learning_rate_schedule that users may give.
std::vector<std::string> schedule_names();

class RateSchedule {
 public:
  explicit RateSchedule(const Attributes& settings);

  // The rate once `samples` are seen, the current batch included, in this pass (counted from 0).
  double rate(double base, Index samples, Index pass) const;
  // Whether the rate can differ from the base.
  bool varies() const;
  // The name of a setting that was given but that this schedule does not read, or null.
  const char* unread_setting() const;

 private:
  enum class Shape : char {
    kConstant,
    kPoly,
    kCaffePoly,
    kExp,
    kDiscExp,
    kLinear,
    kManual,
    kPassManual,
    kFunction,  // the caller gives each rate
  };

  double factor_at(double position) const;

  Shape shape_;
  double a_;
  double b_;
  std::vector<double> ends_;
  std::vector<double> factors_;
  bool has_stray_segments_;
};

// An optimizer's settings. The constructor throws ModelError.
struct OptimizerSettings {
  explicit OptimizerSettings(const Attributes& settings);

  // Adam and its relatives have no velocity, and add the L2 term to the gradient itself.
  bool is_adam_like() const;
  // Whether a parameter with sparse_update has only the rows of the batch updated.
  bool updates_rows() const;

  Method method;
  RateSchedule schedule;
  double learning_rate;
  double momentum;
  double l2_rate;
  double clip;       // off unless positive
  double clip_norm;  // likewise
  double rho;
  double beta1;
  double beta2;
  double epsilon;
  double weight_decay;
  double average_window;      // off unless positive
  double max_average_window;  // negative if not given
  bool late_momentum;
  bool lazy;
};

// The settings that hold for one parameter. The constructor throws ModelError.
struct ParameterSettings {
  ParameterSettings(const OptimizerSettings& settings, const ParameterSpec& spec);

  bool has_proximal_decay() const { return decay_l1 > 0 || decay_l2 > 0; }

  bool by_rows = false;
  bool late_momentum = false;
  double rate_factor = 1;
  double momentum = 0;
  double clip = 0;   // infinity if off
  double decay = 0;  // L2 as a term of the step
  double decay_l1 = 0;
  double decay_l2 = 0;  // L2 as proximal decay after the step
};

// Settings that are slow, or that the formulas of this rule and schedule do not have.
std::vector<std::string> setting_warnings(const OptimizerSettings& settings,
                                          const std::vector<ParameterSpec>& parameters);

}  // namespace sampan
