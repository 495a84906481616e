#include "sampan/train/optimizer.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "sampan/base/thread_pool.h"
#include "sampan/graph/transfer.h"
#include "sampan/train/update/arrays.h"
#include "sampan/train/update/gradient.h"
#include "sampan/train/update/overflow.h"
#include "sampan/train/update/pruning.h"
#include "sampan/train/update/updater.h"

namespace sampan {

struct TrainedParameter {
  TrainedParameter(const OptimizerSettings& settings, const ParameterSpec& parameter)
      : spec(parameter),
        updater(ParameterSettings(settings, spec).by_rows ? make_row_updater(settings, spec)
                                                          : make_dense_updater(settings, spec)) {}

  std::string prefix() const { return text("parameters/", spec.name, "/"); }

  Progress own(const Progress& shared) const { return frozen_steps.left_out_of(shared); }

  // The kernels trust the sizes, and the caller could bring any set.
  void require_in(const ParameterSet& parameters) const {
    const Index size = parameters.spec(spec.name).size();
    if (size == spec.size()) return;
    throw ModelError(text("parameter '", spec.name, "' has ", size,
                          " elements, but the optimizer was made for ", spec.size()));
  }

  // False if it had to be changed, or moved to another device.
  bool take_gradient(const Gradients& gradients) {
    const auto found = gradients.find(spec.name);
    gradient = shaped_gradient(spec, found == gradients.end() ? nullptr : &found->second);
    const bool was_here = !gradient.reals.allocated() || gpu_of(gradient.reals) == gpu;
    gradient = moved_to(gpu, gradient);
    if (mask.chosen()) gradient = mask.masked(gradient);
    return was_here && !mask.chosen();
  }

  void measure_gradient() {
    largest = largest_of(gradient.reals);
    if (!std::isfinite(largest)) {
      throw NumericError(text("the gradient of parameter '", spec.name, "' is not finite"));
    }
  }

  ParameterSpec spec;
  std::unique_ptr<Updater> updater;
  const Accelerator* gpu = nullptr;
  PruningMask mask;
  OverflowGuard guard;
  bool frozen = false;
  FrozenSteps frozen_steps;

  // Of the step between check and commit.
  Value gradient;
  double largest = 0;  // on a GPU, it may be that of all gradients
};

struct Optimizer::State {
  State(const Attributes& attributes, std::vector<ParameterSpec> parameters)
      : settings(attributes), specs(std::move(parameters)) {
    std::erase_if(specs, [](const ParameterSpec& spec) { return spec.is_static; });
    for (const ParameterSpec& spec : specs) trained.emplace_back(settings, spec);
  }

  bool averages() const { return settings.average_window > 0; }

  Progress next_progress(Index samples) const {
    Progress next = progress.advanced(settings, samples);
    if (given_rate) next.rate = next.weight_decay_rate = *given_rate;
    return next;
  }

  // The one that trains any parameter, or null.
  const Accelerator* gpu() const {
    const auto found = std::ranges::find_if(trained, &TrainedParameter::gpu);
    return found != trained.end() ? found->gpu : nullptr;
  }

  Magnitudes measure_on_gpu() const {
    if (gpu() == nullptr) return {};
    std::vector<std::span<const Real>> arrays;
    for (const TrainedParameter& one : trained) {
      if (!one.frozen && one.gpu != nullptr) arrays.emplace_back(one.gradient.reals);
    }
    Downloads downloads;
    const Measurement measurement(gpu(), arrays, std::ssize(arrays), downloads);
    downloads.finish();
    return measurement.result();
  }

  // Those on a GPU are measured together, and one by one only to name the culprit.
  void take_gradients(const ParameterSet& parameters, const Gradients& gradients,
                      std::optional<Magnitudes> known) {
    for (TrainedParameter& one : trained) {
      one.require_in(parameters);
      const DeviceScope scope(one.gpu);
      const bool as_measured =
          one.frozen ? !gradients.contains(one.spec.name) : one.take_gradient(gradients);
      if (!as_measured) known.reset();
    }
    const Magnitudes on_gpu = known ? *known : measure_on_gpu();
    gradient_norm = settings.clip_norm > 0 ? on_gpu.norm : 0;
    for (TrainedParameter& one : trained) {
      if (one.frozen) continue;
      one.largest = on_gpu.largest;
      if (one.gpu == nullptr || !std::isfinite(one.largest)) one.measure_gradient();
      if (one.gpu == nullptr && settings.clip_norm > 0)
        gradient_norm = std::hypot(gradient_norm, norm_of(one.gradient.reals, one.largest));
    }
  }

  void refuse_overflow(TrainedParameter& one, const ParameterSet& parameters, double rate) const {
    const ParameterSettings& own = one.updater->own();
    const auto check = [&] {
      one.guard.check(settings, *one.updater, parameters, one.spec.name, rate * own.rate_factor,
                      std::min(one.largest * gradient_scale, own.clip));
    };
    try {
      check();
    } catch (const NumericError&) {
      if (one.gpu == nullptr) throw;
      one.measure_gradient();  // its own may be smaller
      check();
    }
  }

  void reserve_writes(ParameterSet& parameters) const {
    const JoinedLaunches joined(gpu());
    joined.promise(Joining::kUpdates);
    for (const TrainedParameter& one : trained) {
      const DeviceScope scope(one.gpu);
      if (!one.frozen) parameters.reserve_write(one.spec.name);
    }
  }

  void step_all(ParameterSet& parameters) {
    const JoinedLaunches joined(gpu());
    joined.promise(Joining::kUpdates);
    for (TrainedParameter& one : trained) {
      if (one.frozen) {
        one.frozen_steps.count();
        continue;
      }
      const DeviceScope scope(one.gpu);
      parameters.update(one.spec.name, [&](Real* weights) {
        one.updater->step(weights, one.gradient, gradient_scale, one.own(progress));
      });
      one.guard.commit(parameters.version(one.spec.name));
      one.gradient = Value();
    }
  }

  void complete_sums(const ParameterSet& parameters) {
    const JoinedLaunches joined(gpu());
    joined.promise(Joining::kUpdates);
    for (TrainedParameter& one : trained) {
      const DeviceScope scope(one.gpu);
      one.updater->complete_sums(parameters.value(one.spec.name).reals.data(), one.own(progress));
    }
  }

  OptimizerSettings settings;
  std::vector<ParameterSpec> specs;
  std::vector<TrainedParameter> trained;
  Progress progress;
  std::optional<double> given_rate;

  bool checked = false;
  double gradient_norm = 0;
  double gradient_scale = 1;
};

Optimizer::Optimizer(const Attributes& settings, std::vector<ParameterSpec> parameters)
    : state_(std::make_unique<State>(settings, std::move(parameters))) {}

Optimizer::~Optimizer() = default;

void Optimizer::place(FunctionRef<const Accelerator*(const std::string& parameter)> gpu_for) {
  for (TrainedParameter& one : state_->trained) one.gpu = gpu_for(one.spec.name);
}

std::vector<std::string> Optimizer::warnings() const {
  return setting_warnings(state_->settings, state_->specs);
}

void Optimizer::begin_training(ParameterSet& parameters) {
  for (TrainedParameter& one : state_->trained) {
    if (!one.spec.sparsity_ratio || one.frozen) continue;
    one.require_in(parameters);
    if (!one.mask.chosen()) {
      one.mask =
          PruningMask::choose(parameters.value(one.spec.name).reals, *one.spec.sparsity_ratio);
    }
    const DeviceScope scope(one.gpu);
    parameters.reserve_write(one.spec.name);
  }
  state_->checked = false;
  state_->progress.pass_batches = 0;  // of a pass that was abandoned
  for (TrainedParameter& one : state_->trained) {
    if (!one.mask.chosen() || one.frozen) continue;
    const DeviceScope scope(one.gpu);
    parameters.update(one.spec.name,
                      [&](Real* weights) { one.mask.apply(weights, one.spec.size()); });
  }
}

void Optimizer::freeze(ParameterSet& parameters, const std::set<std::string>& names) {
  catch_up(parameters);
  state_->checked = false;
  for (TrainedParameter& one : state_->trained) one.frozen = names.contains(one.spec.name);
}

Index Optimizer::batches() const { return state_->progress.batches; }

void Optimizer::set_rate(double rate) { state_->given_rate = rate; }

void Optimizer::check(ParameterSet& parameters, const Gradients& gradients, Index samples,
                      std::optional<Magnitudes> known) {
  State& state = *state_;
  state.checked = false;
  const double rate = state.next_progress(samples).rate;
  if (!std::isfinite(rate) || rate < 0) {
    throw NumericError(text("the schedule gives the learning rate ", rate,
                            ", but it must be a finite number, 0 or more"));
  }
  state.take_gradients(parameters, gradients, known);
  clip_to_norm(state.gradient_norm);
  for (TrainedParameter& one : state.trained) {
    const DeviceScope scope(one.gpu);
    if (!one.frozen) state.refuse_overflow(one, parameters, rate);
  }
  state.reserve_writes(parameters);
  for (TrainedParameter& one : state.trained) {
    if (one.frozen) continue;
    const DeviceScope scope(one.gpu);
    const std::string& name = one.spec.name;
    try {
      one.updater->prepare(parameters, one.gradient, one.own(state.progress));
    } catch (const MemoryError& error) {
      throw MemoryError(text("the optimizer's state for parameter '", name, "': ", error.what()));
    }
  }
  state.checked = true;
}

double Optimizer::gradient_norm() const { return state_->gradient_norm; }

void Optimizer::clip_to_norm(double norm) {
  const double limit = state_->settings.clip_norm;
  state_->gradient_scale = limit > 0 && norm > limit ? limit / norm : 1;
}

void Optimizer::commit(ParameterSet& parameters, const Gradients& gradients, Index samples) {
  State& state = *state_;
  if (!state.checked) check(parameters, gradients, samples);
  const FlushDenormals flush;  // the state of a skipped row decays through the denormals
  state.checked = false;
  state.progress = state.next_progress(samples);
  state.step_all(parameters);
  if (state.averages() && state.progress.window_is_full(state.settings)) {
    state.complete_sums(parameters);
    for (TrainedParameter& one : state.trained) {
      const DeviceScope scope(one.gpu);
      one.updater->turn_window();
      one.frozen_steps.turn_window();
    }
    state.progress.turn_window();
  }
}

void Optimizer::catch_up(ParameterSet& parameters) {
  const Progress& now = state_->progress;
  if (now.steps == 0) return;
  for (const TrainedParameter& one : state_->trained) {
    one.require_in(parameters);
    const DeviceScope scope(one.gpu);
    if (one.updater->owes_weight_decay(one.own(now))) parameters.reserve_write(one.spec.name);
  }
  const FlushDenormals flush;
  for (TrainedParameter& one : state_->trained) {
    if (!one.updater->owes_weight_decay(one.own(now))) continue;
    const DeviceScope scope(one.gpu);
    parameters.update(one.spec.name, [&](Real* weights) {
      one.updater->decay_all_weights(weights, one.own(now));
    });
  }
  if (state_->averages()) state_->complete_sums(parameters);
}

void Optimizer::end_pass(ParameterSet& parameters) {
  catch_up(parameters);
  state_->progress.end_pass();
}

Array<Real> Optimizer::saved_part(const ParameterSet& parameters, const std::string& name,
                                  Range elements) const {
  const auto one =
      std::find_if(state_->trained.begin(), state_->trained.end(),
                   [&](const TrainedParameter& other) { return other.spec.name == name; });
  const DeviceScope scope(one != state_->trained.end() ? one->gpu : nullptr);
  const Value live = parameters.value(name);
  expect(elements.begin >= 0 && elements.begin <= elements.end && elements.end <= live.size(),
         "a part lies within its parameter");
  const Progress now = one != state_->trained.end() ? one->own(state_->progress) : Progress();
  const Index batches = now.window_batches + now.previous_window_batches;
  if (!state_->averages() || now.steps == 0 || batches == 0) {
    return moved_to(nullptr, live.reals.slice(elements));
  }
  one->require_in(parameters);
  Array<Real> average(elements.size());
  parallel_ranges(elements.size(), 4, [&](Range part) {
    one->updater->write_average(live.reals.data(),
                                {elements.begin + part.begin, elements.begin + part.end}, batches,
                                average.data() + part.begin);
  });
  return moved_to(nullptr, average);
}

OptimizerState Optimizer::state() const {
  OptimizerState saved;
  state_->progress.save(saved);
  for (const TrainedParameter& one : state_->trained) {
    one.updater->save(one.prefix(), saved);
    one.frozen_steps.save(one.prefix(), saved);
    if (one.mask.chosen()) saved.integers[one.prefix() + "mask"] = one.mask.words();
  }
  return saved;
}

void Optimizer::restore(const OptimizerState& saved,
                        const std::map<std::string, GrownTable>& grown) {
  const Progress progress = Progress::restored(saved);
  std::vector<TrainedParameter> trained;
  for (const TrainedParameter& old : state_->trained) {
    const ParameterSpec& spec = old.spec;
    TrainedParameter& one = trained.emplace_back(state_->settings, spec);
    one.gpu = old.gpu;
    one.frozen = old.frozen;
    one.frozen_steps = FrozenSteps::restored(one.prefix(), saved, progress);
    const DeviceScope scope(one.gpu);
    const auto table = grown.find(spec.name);
    one.updater->restore(one.prefix(), saved, one.own(progress),
                         table != grown.end() ? &table->second : nullptr);
    const std::string mask = one.prefix() + "mask";
    if (spec.sparsity_ratio && saved.integers.contains(mask)) {
      if (table != grown.end()) {
        throw ModelError(text("parameter '", spec.name, "' is pruned, so it cannot gain rows"));
      }
      one.mask =
          PruningMask(saved_array(saved.integers, mask, PruningMask::words_for(spec.size())));
    }
  }
  state_->trained = std::move(trained);
  state_->progress = progress;
  state_->checked = false;
}

}  // namespace sampan
