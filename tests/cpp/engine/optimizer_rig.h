#pragma once

#include <map>
#include <string>
#include <vector>

#include "sampan/train/optimizer.h"

namespace sampan::test {

struct OptimizerChoice {
  std::string method;
  std::map<std::string, double> numbers;
  std::string schedule = "poly";

  double get(const std::string& name, double otherwise = 0) const {
    const auto found = numbers.find(name);
    return found == numbers.end() ? otherwise : found->second;
  }

  Attributes attributes() const {
    std::map<std::string, Attributes::Entry, std::less<>> entries{
        {"method", {{}, {method}}}, {"learning_rate_schedule", {{}, {schedule}}}};
    for (const auto& [name, number] : numbers) entries[name].numbers = {number};
    if (schedule.ends_with("manual")) {
      entries["schedule_ends"].numbers = {0, 8};
      entries["schedule_factors"].numbers = {0.5, 0.25};
    }
    return {"the optimizer", entries};
  }
};

inline ParameterSpec table_spec(Index rows, Index width, bool sparse_update = false) {
  return {.name = "w", .dims = {rows, width}, .initial_std = 1, .sparse_update = sparse_update};
}

inline Value dense_gradient(const std::vector<Real>& items) {
  Value value = Value::matrix(1, static_cast<Index>(items.size()));
  value.reals = Array<Real>::copy_of(items);
  return value;
}

// Seeded items from -1 to 1, in about the share `share` of the rows but never the last.
inline Value random_row_set(const ParameterSpec& spec, Index seed, double share) {
  const RandomKey key = RandomKey().child(seed);
  std::vector<Index> rows;
  for (Index row = 0; row + 1 < spec.rows(); ++row) {
    if (key.child("rows").uniform(row) < share) rows.push_back(row);
  }
  Value value = Value::matrix(spec.rows(), spec.width());
  value.kind = Kind::kRowSet;
  value.ids = Array<Index>::copy_of(rows);
  value.reals = Array<Real>(value.ids.size() * value.width);
  for (Index i = 0; i < value.reals.size(); ++i) {
    value.reals[i] = static_cast<Real>((2 * key.uniform(i)) - 1);
  }
  return value;
}

inline std::vector<Real> items_of(const Value& value) {
  return {value.reals.begin(), value.reals.end()};
}

// An optimizer in training on the one parameter "w".
struct OptimizerRig {
  static constexpr Index kSamples = 4;

  OptimizerRig(const OptimizerChoice& choice, const ParameterSpec& spec,
               const std::vector<Real>& start = {})
      : optimizer(choice.attributes(), {spec}) {
    parameters.declare(spec);
    if (!start.empty()) parameters.set("w", Array<Real>::copy_of(start));
    optimizer.begin_training(parameters);
  }

  void step(const Value& gradient) {
    const Gradients gradients{{"w", gradient}};
    optimizer.check(parameters, gradients, kSamples);
    optimizer.commit(parameters, gradients, kSamples);
  }

  std::vector<Real> weights() const { return items_of(parameters.value("w")); }

  std::vector<Real> saved() {
    optimizer.catch_up(parameters);
    const Index size = parameters.spec("w").size();
    const Index cut = (size + 1) / 3;  // usually inside a row
    std::vector<Real> items;
    for (const Range elements : {Range{0, cut}, Range{cut, size}}) {
      const Array<Real> part = optimizer.saved_part(parameters, "w", elements);
      items.insert(items.end(), part.begin(), part.end());
    }
    return items;
  }

  ParameterSet parameters{1};
  Optimizer optimizer;
};

}  // namespace sampan::test
