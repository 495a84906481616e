#pragma once

#include <array>
#include <memory>

#include "sampan/backend/update.h"
#include "sampan/train/update/progress.h"
#include "sampan/train/update/slots.h"

namespace sampan {

// Steps one parameter, and owns its state. Gradients have the parameter's rows and width. Only
// prepare() and restore() can fail.
class Updater {
 public:
  // `settings` must outlive the updater.
  Updater(const OptimizerSettings& settings, const ParameterSpec& spec);
  virtual ~Updater() = default;

  const ParameterSettings& own() const { return own_; }
  const Slots& slots() const { return slots_; }

  // Allocates what the step with this gradient needs. `before` is the progress so far.
  virtual void prepare(const ParameterSet& parameters, const Value& gradient,
                       const Progress& before) = 0;
  // `now` counts this step.
  virtual void step(Real* weights, const Value& gradient, double gradient_scale,
                    const Progress& now) = 0;

  // Whether rows are owed weight decay, which decay_all_weights() gives them.
  virtual bool owes_weight_decay(const Progress& /*now*/) const { return false; }
  virtual void decay_all_weights(Real* /*weights*/, const Progress& /*now*/) {}

  // Makes the sums cover every step so far.
  virtual void complete_sums(const Real* /*weights*/, const Progress& /*now*/) {}
  void turn_window() { slots_.turn_window(); }
  // The mean over `batches` steps, from complete sums.
  virtual void write_average(const Real* weights, Range elements, Index batches,
                             Real* out) const = 0;

  virtual void save(const std::string& prefix, OptimizerState& state) const = 0;
  // On a new updater. `grown` is null unless the table has gained rows. Throws FormatError.
  virtual void restore(const std::string& prefix, const OptimizerState& saved, const Progress& now,
                       const GrownTable* grown) = 0;

 protected:
  UpdateStep step_constants(double gradient_scale, const Progress& now) const;
  // A span with no place yet, and the factors of a row that was updated one step ago.
  UpdateSpan span_factors(bool is_first_step) const;

  const OptimizerSettings& settings_;
  ParameterSettings own_;
  std::string name_;
  Index rows_;
  Index width_;
  Slots slots_;
};

// Every row takes every step.
std::unique_ptr<Updater> make_dense_updater(const OptimizerSettings& settings,
                                            const ParameterSpec& spec);
// Only the rows in the gradient do, and only rows that ever did have any state.
std::unique_ptr<Updater> make_row_updater(const OptimizerSettings& settings,
                                          const ParameterSpec& spec);

// Collects spans for a kernel. It lives on the stack of one thread.
class SpanQueue {
 public:
  using Kernel = decltype(UpdateKernels::update);

  SpanQueue(Kernel kernel, const UpdateStep& step, const UpdateArrays& arrays)
      : kernel_(kernel), step_(step), arrays_(arrays) {}

  // A span is best finished in its place: a copy of fields just written would wait for them.
  UpdateSpan& push(const UpdateSpan& span) {
    if (size_ == spans_.size()) flush();
    return spans_[size_++] = span;
  }

  // For spans that all have the same factors, and state laid out like the weights.
  void push_or_join(const UpdateSpan& span) {
    if (size_ > 0) {
      UpdateSpan& last = spans_[size_ - 1];
      const Index next_gradient = last.gradient < 0 ? -1 : last.gradient + last.count;
      if (span.weights == last.weights + last.count && span.gradient == next_gradient) {
        last.count += span.count;
        return;
      }
    }
    push(span);
  }

  void flush() {
    kernel_(step_, arrays_, {spans_.data(), size_});
    size_ = 0;
  }

 private:
  Kernel kernel_;
  const UpdateStep& step_;
  const UpdateArrays& arrays_;
  std::array<UpdateSpan, 512> spans_;
  std::size_t size_ = 0;
};

}  // namespace sampan
