#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sampan/runtime/initial_values.h"
#include "sampan/train/optimizer.h"

namespace sampan {

// One parameter server's share of a model, with the optimizer for it. A share is some elements of a
// parameter, or some rows of a table, under the parameter's name and settings. The update rules
// treat each element alone, but for clip_norm and pruning, whose global part the caller supplies.
// One thread at a time may use it.
class Shard {
 public:
  // The shares start as zeros. Throws ModelError for settings that cannot work.
  Shard(const Attributes& settings, const std::vector<ParameterSpec>& shares);

  Value value(const std::string& name) const { return values_.value(name); }
  // Overwrites a share from this element on. Throws ModelError if the items do not fit.
  void write(const std::string& name, Index first, std::span<const Real> items);
  // Gives the share's rows, from this one on, the initial values of these rows of the whole table.
  void draw(const std::string& name, Index first, const InitialValues& initial,
            std::span<const Index> rows);
  // Before begin_training: the share's part of the parameter's pruning mask.
  void set_mask(const std::string& name, Array<Index> words);
  // A moving statistic's step: value = keep * value + add.
  void blend(const std::string& name, Real keep, std::span<const Real> add);

  // Does all of a step that can fail, and changes nothing that is seen. Returns the norm of the
  // gradients under clip_norm, or else 0.
  double check(Gradients gradients, Index samples, std::optional<double> rate);
  // Applies what was checked. `norm` is that of the gradients of all shards together.
  void commit(double norm);

  // See Optimizer for these.
  void begin_training();
  void catch_up();
  void end_pass();
  Index batches() const { return optimizer_.batches(); }
  Array<Real> saved_part(const std::string& name, Range elements) const;
  OptimizerState state() const { return optimizer_.state(); }
  void restore(const OptimizerState& saved);

 private:
  struct Checked {
    Gradients gradients;
    Index samples = 0;
  };

  void require_inside(const std::string& name, Index first, Index count) const;

  ParameterSet values_{0};
  Optimizer optimizer_;
  std::optional<Checked> checked_;
};

}  // namespace sampan
