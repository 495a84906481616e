#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sampan/backend/accelerator.h"
#include "sampan/base/function_ref.h"
#include "sampan/runtime/parameters.h"

namespace sampan {

// By parameter: dense with its number of elements, or a row set. One that is absent is zero.
using Gradients = std::map<std::string, Value>;

// Everything that an optimizer remembers between steps, as named arrays.
struct OptimizerState {
  std::map<std::string, Array<Real>> reals;
  std::map<std::string, Array<double>> doubles;
  std::map<std::string, Array<Index>> integers;
};

// A table that has more rows than when the optimizer's state was saved.
struct GrownTable {
  Index saved_rows = 0;
  Array<Real> weights;  // of all its rows
};

// The update rule with its schedule, regularisation, clipping, pruning and averaging, and their
// state. It knows nothing of networks, so a parameter server can run it too.
class Optimizer {
 public:
  // `settings` are the Python optimizer's arguments, flattened. `parameters` are those to train,
  // with their own settings; static ones are skipped. Throws ModelError for what cannot work.
  Optimizer(const Attributes& settings, std::vector<ParameterSpec> parameters);
  ~Optimizer();

  // Before any step: the GPU, or null for the host, on which each parameter is trained. Gradients
  // may come from anywhere, and all that this class gives out is on the host.
  void place(FunctionRef<const Accelerator*(const std::string& parameter)> gpu_for);

  // See setting_warnings.
  std::vector<std::string> warnings() const;

  // At the start of each `train` call: prunes. The counters and the average go on.
  void begin_training(ParameterSet& parameters);
  // From now on, steps leave exactly these parameters and their state alone. It catches up first.
  void freeze(ParameterSet& parameters, const std::set<std::string>& names);
  // The batches committed so far, which is the number of the next one.
  Index batches() const;
  // Gives the learning rate of the steps from now on, in place of the schedule's.
  void set_rate(double rate);
  // Does all of a step that can fail, and changes nothing that is seen. It allocates, and refuses
  // gradients that are not finite or whose step would overflow (NumericError) or that have the
  // wrong size (ModelError), naming the parameter. `known` may give Run::magnitudes of these very
  // gradients, which spares a GPU a wait.
  void check(ParameterSet& parameters, const Gradients& gradients, Index samples,
             std::optional<Magnitudes> known = {});
  // Between check and commit, under clip_norm: the norm of the gradients, and a larger one to clip
  // by in its place, when they are only a part of the model's.
  double gradient_norm() const;
  void clip_to_norm(double norm);
  // Applies the gradients that check() accepted, in place.
  void commit(ParameterSet& parameters, const Gradients& gradients, Index samples);
  // Brings lazily decayed rows up to date.
  void catch_up(ParameterSet& parameters);
  // Catches up, and advances the pass count and the averaging window.
  void end_pass(ParameterSet& parameters);
  // What save_parameter_to_tar writes after catch_up: the average, or else the value itself. It
  // comes in parts, so that a table's average is never held whole.
  Array<Real> saved_part(const ParameterSet& parameters, const std::string& name,
                         Range elements) const;

  // Shares the arrays, so it holds only until the next call that is not const.
  OptimizerState state() const;
  // Takes over the arrays of an optimizer with these settings and parameters; the next step goes on
  // from there, with no begin_training. Throws FormatError, and changes nothing, if they do not
  // fit. The new rows of `grown` tables start with no state.
  void restore(const OptimizerState& saved, const std::map<std::string, GrownTable>& grown = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sampan
