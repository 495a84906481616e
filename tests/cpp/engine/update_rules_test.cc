#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "optimizer_rig.h"

// The optimizer against the formulas of docs/training.md, written out for each element in double.

namespace sampan::test {
namespace {

class Formulas {
 public:
  Formulas(const OptimizerChoice& choice, const ParameterSpec& spec, const std::vector<Real>& start)
      : choice_(choice),
        spec_(spec),
        adam_like_(choice.method.starts_with("adam")),
        l2_(spec.decay_rate.value_or(choice.get("l2_rate"))),
        has_proximal_decay_(spec.decay_rate_l1 > 0 ||
                            (spec.sparse_update && !adam_like_ && l2_ > 0)),
        longest_window_(choice.get("max_average_window", 1e18)),
        shortest_window_(std::min(10000.0, longest_window_)) {
    const double r = adam_like_ || is("momentum") ? 1 : 0;
    for (const Real w : start) elements_.push_back({.w = w, .r = r});
  }

  void step(const Value& row_set) {
    ++t_;
    ++pass_batches_;
    const double base = choice_.get("learning_rate") * spec_.learning_rate;
    const double poly = std::pow(1 + (choice_.get("learning_rate_decay_a") * t_ * 4),
                                 -choice_.get("learning_rate_decay_b"));
    rate_ = base * poly;
    weight_decay_rate_ = adam_like_ ? base : rate_;
    if (choice_.get("sparse") != 0) {
      tau_ += 1 / alpha_;
      alpha_ /= choice_.get("momentum");
    }
    const Value dense = to_dense(row_set);
    const double clip = choice_.get("gradient_clipping_threshold", 1e30);
    for (Index i = 0; i < dense.size(); ++i) {
      const bool given =
          std::binary_search(row_set.ids.begin(), row_set.ids.end(), i / dense.width);
      if (spec_.sparse_update && !given) continue;
      Element& e = elements_[i];
      update(e, std::clamp<double>(dense.reals[i], -clip, clip));
      e.touched_at = t_;
      decay_weights(e);
      add_to_sum(e);
    }
    if (alpha_ > 1e6) restart_late_momentum();
    turn_full_window();
  }

  void end_pass() {
    for (Element& e : elements_) {
      decay_weights(e);
      add_to_sum(e);
    }
    longest_window_ = choice_.get("max_average_window", pass_batches_);
    shortest_window_ = std::min(shortest_window_, t_);
    pass_batches_ = 0;
  }

  double weight(Index i) const { return elements_[i].w; }
  double average(Index i) const {
    return (elements_[i].sum + elements_[i].old_sum) / (window_ + old_window_);
  }

 private:
  struct Element {
    double w = 0, r = 0, v = 0, s = 0, f = 0, u = 0, base = 0;
    double sum = 0, old_sum = 0;
    double touched_at = 0, shrunk_at = 0, summed_at = 0;
  };

  bool is(const char* method) const { return choice_.method == method; }

  void update(Element& e, double g) const {
    if (adam_like_ && !has_proximal_decay_) g += l2_ * e.w;
    if (choice_.get("sparse") != 0) {
      if (e.touched_at == 0) e.base = e.w;
      e.u -= alpha_ * rate_ * g;
      e.base += tau_ * alpha_ * rate_ * g;
      e.w = ((tau_ + (1 / alpha_)) * e.u) + e.base;
    } else if (is("adamax")) {
      e.f = (0.9 * e.f) + (0.1 * g);
      e.s = std::max(0.999 * e.s, std::abs(g));
      if (e.s > 0) e.w -= rate_ / (1 - std::pow(0.9, t_)) * e.f / e.s;
    } else if (adam_like_) {
      e.f = (0.9 * e.f) + (0.1 * g);
      e.s = (0.999 * e.s) + (0.001 * g * g);
      e.w *= 1 - (rate_ * choice_.get("weight_decay"));
      e.w -= rate_ * std::sqrt(1 - std::pow(0.999, t_)) / (1 - std::pow(0.9, t_)) * e.f /
             (std::sqrt(e.s) + 1e-8);
    } else {
      adapt(e, g);
      e.v = (spec_.momentum.value_or(choice_.get("momentum")) * e.v) -
            (rate_ * e.r * (g + (has_proximal_decay_ ? 0 : l2_ * e.w)));
      e.w += e.v;
    }
  }

  void adapt(Element& e, double g) const {
    const double epsilon = choice_.get("epsilon", 1e-6);
    const double keep = std::pow(0.95, t_ - e.touched_at);
    if (is("adagrad")) {
      e.s += g * g;
      e.r = 1 / std::sqrt(e.s + epsilon);
    } else if (is("adadelta")) {
      e.s = (0.95 * e.s) + (0.05 * g * g);
      e.r = std::sqrt((e.f + epsilon) / (e.s + epsilon));
      e.f = (0.95 * e.f) + (0.05 * std::pow(e.r * g, 2));
    } else if (!is("momentum")) {
      e.s = (keep * e.s) + ((e.touched_at == 0 ? 1 : 0.05) * g * g);
      if (is("rmsprop")) e.f = (keep * e.f) + (0.05 * g);
      e.r = 1 / std::sqrt(e.s - (e.f * e.f) + epsilon);
    }
  }

  void decay_weights(Element& e) const {
    const double amount = has_proximal_decay_ ? (t_ - e.shrunk_at) * weight_decay_rate_ * e.r : 0;
    e.w = std::copysign(std::max(std::abs(e.w) - (amount * spec_.decay_rate_l1), 0.0), e.w);
    e.w /= 1 + (amount * l2_);
    e.shrunk_at = t_;
  }

  void add_to_sum(Element& e) const {
    e.sum += (t_ - e.summed_at) * e.w;
    e.summed_at = t_;
  }

  void restart_late_momentum() {
    for (Element& e : elements_) {
      e.u /= alpha_;
      e.base = e.w;
    }
    alpha_ = 1;
    tau_ = -1;
  }

  void turn_full_window() {
    const double share = std::floor(t_ * choice_.get("average_window"));
    ++window_;
    if (window_ < shortest_window_ || window_ < std::min(longest_window_, share)) return;
    for (Element& e : elements_) {
      add_to_sum(e);
      e.old_sum = e.sum;
      e.sum = 0;
    }
    old_window_ = window_;
    window_ = 0;
  }

  OptimizerChoice choice_;
  ParameterSpec spec_;
  bool adam_like_;
  double l2_;
  bool has_proximal_decay_;
  double longest_window_, shortest_window_;
  std::vector<Element> elements_;
  double t_ = 0, pass_batches_ = 0, rate_ = 0, weight_decay_rate_ = 0;
  double window_ = 0, old_window_ = 0;
  double alpha_ = 1, tau_ = -1;
};

void compare_with_formulas(OptimizerChoice choice, const ParameterSpec& spec,
                           bool as_dense = false) {
  choice.numbers.insert({{"learning_rate", 0.05},
                         {"learning_rate_decay_a", 0.02},
                         {"learning_rate_decay_b", 0.5},
                         {"average_window", 0.3}});
  if (!choice.method.starts_with("adam")) choice.numbers.insert({"epsilon", 0.01});
  CAPTURE(choice.method);
  OptimizerRig rig(choice, spec);
  Formulas formulas(choice, spec, rig.weights());
  double worst = 0;
  const auto compare = [&](const std::vector<Real>& items, double (Formulas::*right)(Index) const) {
    for (Index i = 0; i < spec.size(); ++i) {
      const double error = std::abs(items[i] - (formulas.*right)(i));
      if (!(error <= worst)) worst = std::isnan(error) ? 1 : error;
    }
  };
  for (Index batch = 1; batch <= 28; ++batch) {
    const Value gradient = random_row_set(spec, batch, batch == 5 ? 0 : 0.15);
    rig.step(as_dense ? to_dense(gradient) : gradient);
    formulas.step(gradient);
    compare(rig.weights(), &Formulas::weight);
    if (batch % 7 != 0) continue;
    rig.optimizer.end_pass(rig.parameters);
    formulas.end_pass();
    compare(rig.saved(), &Formulas::average);
    compare(rig.weights(), &Formulas::weight);
  }
  CHECK(worst < 2e-5);
}

ParameterSpec with_l1(ParameterSpec spec) {
  spec.decay_rate_l1 = 0.1;
  spec.decay_rate = 0.2;
  return spec;
}

TEST_CASE("dense rules follow their formulas, given a dense gradient or a row set") {
  const ParameterSpec spec = table_spec(23, 19);
  ParameterSpec own = spec;
  own.learning_rate = 0.5;
  own.momentum = 0.7;
  for (const char* method : {"momentum", "adagrad", "decayed_adagrad", "rmsprop", "adadelta",
                             "adam", "adamw", "adamax"}) {
    for (const bool as_dense : {false, true}) {
      compare_with_formulas({method}, spec, as_dense);
      compare_with_formulas({method, {{"l2_rate", 0.3}, {"max_average_window", 3}}}, own, as_dense);
      compare_with_formulas({method, {{"gradient_clipping_threshold", 0.4}}}, own, as_dense);
      compare_with_formulas({method}, with_l1(spec), as_dense);
    }
  }
  compare_with_formulas({"adamw", {{"weight_decay", 0.2}}}, spec);
  compare_with_formulas({"momentum", {{"momentum", 0.9}}}, spec);
}

TEST_CASE("row-sparse rules follow their formulas") {
  const ParameterSpec spec = table_spec(23, 19, true);
  for (const char* method :
       {"momentum", "adagrad", "decayed_adagrad", "rmsprop", "adam", "adamw"}) {
    compare_with_formulas({method, {{"lazy", 1}}}, spec);
    compare_with_formulas({method, {{"lazy", 1}, {"max_average_window", 3}}}, spec);
    compare_with_formulas({method, {{"lazy", 1}, {"l2_rate", 0.3}}}, spec);
    compare_with_formulas({method, {{"lazy", 1}, {"max_average_window", 4}}}, with_l1(spec));
  }
  compare_with_formulas({"adamw", {{"weight_decay", 0.2}}}, spec);
  compare_with_formulas({"momentum", {{"momentum", 0.9}}}, spec);
}

TEST_CASE("a row makes up the momentum steps that it missed") {
  // At 0.3 the missed steps are forgotten twice in the run.
  for (const double momentum : {0.3, 0.9, 1.0}) {
    compare_with_formulas({"momentum", {{"momentum", momentum}, {"sparse", 1}}},
                          table_spec(23, 19, true));
  }
}

}  // namespace
}  // namespace sampan::test
