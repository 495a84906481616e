#include "sampan/runtime/network.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/layers/lower.h"
#include "sampan/ops/sparse/table.h"
#include "sampan/passes/passes.h"
#include "sampan/runtime/executor.h"
#include "sampan/runtime/folded_frame.h"
#include "sampan/runtime/precision.h"
#include "sampan/runtime/replicas.h"
#include "sampan/runtime/stored_parameter.h"

namespace sampan {

struct CompiledNetwork : Lowered {
  CompiledNetwork(const Description& description, const Request& request, const DataTypes& types,
                  const PassOptions& passes, bool for_cpu = false)
      : Lowered(lower(description, request, types, passes.hoist && passes.sink)),
        program(compile(*graph, request.gradients, passes, for_cpu)) {
    if (for_cpu && !request.gradients) folded.emplace(*graph, program.forward);
    if (folded && folded->folds().empty()) folded.reset();
    for (const bool only_folded : {false, true}) {
      unfolded_count = read_names.size();
      for (const auto& [name, wanted] : parameters) {
        if (graph->readers(wanted.value).empty()) continue;
        if (only_folded != (folded && folded->only_folds_read(wanted.value))) continue;
        read_names.push_back(&name);
        read_parameters.push_back(wanted);
      }
    }
  }

  Program program;
  std::optional<FoldedFrame> folded;
  // Those that only folds read come last.
  std::vector<const std::string*> read_names;
  std::vector<Parameter> read_parameters;
  std::size_t unfolded_count = 0;
};

namespace {

// An image of one pixel is an ordinary number to a layer of size 1.
bool is_image(const Description& description, const std::string& name, const Value& value) {
  if (value.dims.empty()) return false;
  const auto takes_number = [&](const LayerSpec& layer) {
    return layer.size == 1 && layer.name == name;
  };
  return value.width != 1 ||
         std::none_of(description.layers.begin(), description.layers.end(), takes_number);
}

DataTypes types_of(const Description& description, const Batch& batch) {
  DataTypes types;
  for (const auto& [name, value] : batch) {
    types[name] = {value.kind, value.structure->level(),
                   is_image(description, name, value) ? kVaries : value.width};
  }
  return types;
}

// A row that is still to be drawn is cheap to look up, but other ops would draw it too often.
bool is_read_by_row(const Graph& graph, int table, bool remote) {
  const std::vector<int>& readers = graph.readers(table);
  return std::all_of(readers.begin(), readers.end(), [&](int reader) {
    const Op& op = *graph.node(reader).op;
    if (remote) return op.as<ops::ReadsByRow>() != nullptr;
    return op.as<ops::Lookup>() != nullptr || op.as<ops::TableGradient>() != nullptr;
  });
}

Value fetch(const ParameterSet& parameters, const std::string& name, const Graph& graph,
            const Lowered::Parameter& wanted, bool takes_compact) {
  const std::optional<ParameterSet::Outline> found = parameters.outline(name);
  if (!found) {
    throw ModelError(text(graph.source_title(wanted.value), " needs parameter '", name,
                          "', which is not among the given parameters. Automatic names go on "
                          "counting when a network is built again; build it in sampan.scope()"));
  }
  if (found->rows * found->width != wanted.rows * wanted.width) {
    throw ModelError(text("parameter '", name, "' is ", found->rows, " by ", found->width, ", but ",
                          graph.source_title(wanted.value), " needs ", wanted.rows, " by ",
                          wanted.width));
  }
  const bool by_row = found->rows == wanted.rows && wanted.rows > 1 &&
                      is_read_by_row(graph, wanted.value, found->remote);
  Value value;
  if ((found->compact || found->in_file) && takes_compact) {
    const WeightBlocks blocks = matmul_blocks(graph, wanted);
    if (!blocks.empty()) value = parameters.weights(name);
    if (value.compact && value.compact->blocks != blocks) value = {};
  }
  if (!value.compact && !value.provider) {
    value = by_row ? parameters.table(name) : parameters.value(name);
  }
  value.rows = wanted.rows;
  value.width = wanted.width;
  return value;
}

// 0 if the data layers differ in it.
Index common_samples(const Batch& batch) {
  const Index samples = batch.empty() ? 0 : batch.begin()->second.structure->samples();
  const auto agrees = [&](const auto& data) { return data.second.structure->samples() == samples; };
  return std::all_of(batch.begin(), batch.end(), agrees) ? samples : 0;
}

bool is_finite(const Value& value) { return std::isfinite(largest_magnitude(value)); }

}  // namespace

struct Run::State {
  using Report = FunctionRef<void(const std::string&, const Value&)>;

  // The samples that one device takes.
  struct Replica {
    const Accelerator* gpu = nullptr;
    Frame frame;
    std::vector<std::optional<Value>> delivered;  // by port
    RunEffects effects;
  };

  State(std::shared_ptr<const CompiledNetwork> code, const Batch& batch,
        const ParameterSet& parameters, RunOptions run_options, const HostLayers& host_layers)
      : compiled(std::move(code)),
        options(std::move(run_options)),
        delivered(compiled->ports.size()) {
    const Devices* devices = options.devices;
    if (devices == nullptr) {
      add_replica(nullptr, batch, parameters);
      return;
    }
    placement.emplace(*compiled->graph, devices->places_layers ? &host_layers : nullptr);
    const Index count = std::ssize(devices->gpus);
    const Index samples = common_samples(batch);
    if (count == 1 || samples < count || !placement->can_share_batches()) {
      add_replica(devices->gpus.front(), batch, parameters);
      return;
    }
    for (Index i = 0; i < count; ++i) {
      Batch part;
      for (const auto& [name, value] : batch) {
        part[name] = value.slice({samples * i / count, samples * (i + 1) / count});
      }
      add_replica(devices->gpus[i], part, parameters);
    }
  }

  void add_replica(const Accelerator* gpu, const Batch& batch, const ParameterSet& parameters) {
    const Graph& graph = *compiled->graph;
    origin = {&parameters, parameter_changes(), options.backend};
    Frame left = compiled->folded ? compiled->folded->take(origin) : Frame();
    fresh_frame = left.empty();
    std::span<const std::string* const> names = compiled->read_names;
    if (!fresh_frame) names = names.first(compiled->unfolded_count);
    replicas.push_back(
        {gpu, fresh_frame ? Frame(graph.value_count()) : std::move(left), delivered});
    Frame& frame = replicas.back().frame;
    const auto place = [&](int value) {
      return gpu == nullptr || placement->stays_on_host(value) ? nullptr : gpu;
    };
    for (const auto& [name, value] : compiled->data) {
      frame[value].value = moved_to(place(value), batch.at(name));
    }
    if (gpu == nullptr) {
      const HostScope host;
      parameters.values_on_host(names, [&](std::size_t i, Value&& value) {
        const Lowered::Parameter& wanted = compiled->read_parameters[i];
        if (value.size() != wanted.rows * wanted.width) return;
        value.rows = wanted.rows;
        value.width = wanted.width;
        frame[wanted.value].value = std::move(value);
      });
    }
    for (std::size_t i = 0; i < names.size(); ++i) {
      const std::string& name = *names[i];
      const Lowered::Parameter& wanted = compiled->read_parameters[i];
      if (frame[wanted.value].value.reals.allocated()) continue;
      const DeviceScope scope(place(wanted.value));
      // A weight that is trained is whole after its first update, so it is read whole before it.
      const bool takes_compact = gpu == nullptr && std::ranges::count(compiled->ports, name) == 0;
      frame[wanted.value].value = fetch(parameters, name, graph, wanted, takes_compact);
      // A remote parameter may change unseen.
      if (compiled->folded && parameters.is_remote(name)) origin = {};
    }
  }

  void run_forward() {
    const auto ignore = [](const std::string&, const Value&) {};
    const std::optional<FoldedFrame>& folded = compiled->folded;
    if (folded && fresh_frame) run(folded->folds(), ignore);
    run(compiled->program.forward, ignore);
    if (folded) folded->leave(origin, std::move(replicas.front().frame), fresh_frame);
  }

  void run(const Block& block, Report report, const Executor::Watcher& watcher = nullptr) {
    if (replicas.size() == 1) {
      run_replica(replicas.front(), options, block, report, nullptr, watcher);
    } else {
      run_all_replicas(block, report);
    }
    take_effects();
    collected = false;
  }

  void run_replica(Replica& replica, const RunOptions& own, const Block& block, Report report,
                   Communicator* communicator, const Executor::Watcher& watcher = nullptr) const {
    const auto receive = [&](int port, const Value& value) {
      if (compiled->ports[port].empty()) {
        replica.delivered[port] = value;
      } else {
        const HostScope host;
        report(compiled->ports[port], value);
      }
    };
    const FunctionRef<void(int, const Value&)> deliver(receive);
    const FlushDenormals flush;
    const DeviceScope scope(replica.gpu);
    if (replica.gpu != nullptr) replica.gpu->kernels().set_precision(own.devices->precision);
    const Context context{compiled->graph.get(),
                          &own,
                          &replica.effects,
                          &deliver,
                          replica.gpu != nullptr ? &active_backend() : own.backend,
                          communicator};
    Executor(context, placement ? &*placement : nullptr, watcher).run(block, replica.frame);
  }

  void run_all_replicas(const Block& block, Report report) {
    RunOptions unpolled = options;
    unpolled.poll = nullptr;
    std::vector<std::vector<std::pair<std::string, Value>>> gradients(replicas.size());
    run_replicas(static_cast<int>(replicas.size()), [&](int member, Communicator& communicator) {
      const auto keep = [&](const std::string& name, const Value& gradient) {
        gradients[member].emplace_back(name, gradient);
      };
      run_replica(replicas[member], member == 0 ? options : unpolled, block, keep, &communicator);
    });
    for (std::size_t i = 0; i < gradients.front().size(); ++i) {
      std::vector<Value> terms;
      terms.reserve(gradients.size());
      for (auto& own : gradients) terms.push_back(std::move(own[i].second));
      report(gradients.front()[i].first, sum_over_gpus(options.devices->gpus, std::move(terms)));
    }
  }

  // Brings what the replicas have found to the host, along with other downloads, and joins it.
  void collect(Downloads downloads = {}) {
    if (collected) return;
    std::vector<std::vector<Value>> pieces(delivered.size());
    for (std::size_t port = 0; port < delivered.size(); ++port) {
      for (const Replica& replica : replicas) {
        if (!replica.delivered[port]) continue;
        Value& piece = pieces[port].emplace_back(*replica.delivered[port]);
        if (gpu_of(piece.reals) == nullptr || options.keeps_outputs_on_device) continue;
        piece.reals = downloads.add(piece.reals);
        piece.packs = nullptr;
      }
    }
    downloads.finish();
    for (std::size_t port = 0; port < delivered.size(); ++port) {
      if (!pieces[port].empty()) delivered[port] = join(pieces[port]);
      for (Replica& replica : replicas) replica.delivered[port].reset();
    }
    outputs = results(compiled->outputs);
    evaluator_inputs.clear();
    for (const auto& ports : compiled->evaluators) evaluator_inputs.push_back(results(ports));
    collected = true;
  }

  void measure_and_collect(const std::vector<Array<Real>>& gradients) {
    if (options.devices == nullptr) return collect();
    std::vector<std::span<const Real>> arrays(gradients.begin(), gradients.end());
    for (const StatisticUpdate& update : effects.statistics) {
      if (gpu_of(update.observed.reals) != nullptr) arrays.emplace_back(update.observed.reals);
    }
    Downloads downloads;
    const Measurement measurement(options.devices->gpus.front(), arrays, std::ssize(gradients),
                                  downloads);
    collect(std::move(downloads));
    magnitudes = measurement.result();
  }

  void take_effects() {
    // Every replica has observed the statistics of the whole batch.
    for (StatisticUpdate& update : replicas.front().effects.statistics)
      effects.statistics.push_back(std::move(update));
    for (Replica& replica : replicas) {
      const RunEffects own = std::exchange(replica.effects, {});
      effects.log.insert(effects.log.end(), own.log.begin(), own.log.end());
      effects.warnings.insert(effects.warnings.end(), own.warnings.begin(), own.warnings.end());
    }
  }

  std::vector<LayerResult> results(const std::vector<LayerParts<int>>& ports) const {
    const auto at = [&](int port) { return port == kNone ? std::nullopt : delivered[port]; };
    std::vector<LayerResult> found;
    found.reserve(ports.size());
    for (const LayerParts<int>& parts : ports) {
      found.push_back({at(parts.value), at(parts.ids), at(parts.prob)});
    }
    return found;
  }

  std::shared_ptr<const CompiledNetwork> compiled;
  RunOptions options;
  std::optional<Placement> placement;  // on GPUs
  std::vector<Replica> replicas;
  std::vector<std::optional<Value>> delivered;  // by port
  std::vector<LayerResult> outputs;
  std::vector<std::vector<LayerResult>> evaluator_inputs;
  RunEffects effects;
  std::optional<Magnitudes> magnitudes;
  FoldedFrame::Origin origin;
  bool fresh_frame = true;
  bool collected = false;
  bool can_go_backward = false;
};

struct Network::State {
  std::shared_ptr<const CompiledNetwork> compiled(const Request& request, const Batch& batch,
                                                  bool for_cpu) {
    std::tuple key(request, types_of(description, batch), for_cpu);
    {
      const std::scoped_lock lock(mutex);
      if (const auto found = programs.find(key); found != programs.end()) return found->second;
    }
    auto fresh = std::make_shared<const CompiledNetwork>(description, request,
                                                         std::get<DataTypes>(key), passes, for_cpu);
    const std::scoped_lock lock(mutex);
    return programs.emplace(std::move(key), std::move(fresh)).first->second;
  }

  Description description;
  HostLayers host_layers;
  PassOptions passes;
  std::mutex mutex;
  std::map<std::tuple<Request, DataTypes, bool>, std::shared_ptr<const CompiledNetwork>> programs;
};

Network::Network(Description description, PassOptions passes) : state_(std::make_unique<State>()) {
  state_->description = std::move(description);
  state_->host_layers = HostLayers::of(state_->description);
  state_->passes = passes;
}

Network::~Network() = default;

const Description& Network::description() const { return state_->description; }

Run Network::forward(const Request& request, const Batch& batch, const ParameterSet& parameters,
                     RunOptions options) const {
  auto code = state_->compiled(request, batch, options.devices == nullptr);
  auto run = std::make_unique<Run::State>(std::move(code), batch, parameters, std::move(options),
                                          state_->host_layers);
  try {
    run->run_forward();
  } catch (const NumericError& error) {
    const std::optional<std::string> first =
        find_non_finite(request, batch, parameters, run->options);
    if (!first) throw;
    throw NumericError(text(error.what(), ". The first thing that was not finite is ", *first));
  }
  run->can_go_backward = request.gradients;
  if (!request.gradients || run->options.devices == nullptr) run->collect();
  if (!request.gradients) run->replicas.clear();
  return Run(std::move(run));
}

std::optional<std::string> Network::find_non_finite(const Request& request, const Batch& batch,
                                                    const ParameterSet& parameters,
                                                    RunOptions options) const {
  options.devices = nullptr;  // the CPU can look at every value
  Run::State run(
      std::make_shared<const CompiledNetwork>(
          state_->description, request, types_of(state_->description, batch), PassOptions::none()),
      batch, parameters, std::move(options), state_->host_layers);
  const CompiledNetwork& compiled = *run.compiled;
  const Frame& frame = run.replicas.front().frame;
  for (const auto& [name, value] : compiled.data) {
    if (!is_finite(frame[value].value)) return text("the input of data layer '", name, "'");
  }
  for (const auto& [name, wanted] : compiled.parameters) {
    const Value& held = frame[wanted.value].value;
    if (!is_finite(held.compact || FileTensor::of(held) != nullptr ? parameters.value(name) : held))
      return text("parameter '", name, "'");
  }
  std::optional<std::string> first;
  const auto watch = [&](const Call& call) {
    const auto finite = [](const Value* output) { return is_finite(*output); };
    if (first || std::all_of(call.outputs.begin(), call.outputs.end(), finite)) return;
    first = text(call.node->backward ? "the gradient in " : "the output of ", call.title());
  };
  const auto ignore = [](const std::string&, const Value&) {};
  try {
    run.run(compiled.program.forward, ignore, watch);
  } catch (const NumericError&) {
    return first;  // an op refused what had been seen before it
  }
  if (!first) run.run(compiled.program.backward, ignore, watch);
  return first;
}

Run::Run(std::unique_ptr<State> state) : state_(std::move(state)) {}
Run::Run(Run&&) noexcept = default;
Run& Run::operator=(Run&&) noexcept = default;
Run::~Run() = default;

const std::vector<LayerResult>& Run::outputs() const {
  state_->collect();
  return state_->outputs;
}

const std::vector<std::vector<LayerResult>>& Run::evaluator_inputs() const {
  state_->collect();
  return state_->evaluator_inputs;
}

const RunEffects& Run::effects() const { return state_->effects; }

Batch Run::last_state() const {
  state_->collect();
  Batch state;
  for (const auto& [name, port] : state_->compiled->last_state) {
    if (const std::optional<Value>& value = state_->delivered[port]) state.emplace(name, *value);
  }
  return state;
}

void Run::backward(FunctionRef<void(const std::string& parameter, const Value& gradient)> report) {
  expect(state_->can_go_backward, "backward follows a forward pass with gradients, once");
  state_->can_go_backward = false;
  std::vector<Array<Real>> on_gpu;
  state_->run(state_->compiled->program.backward,
              [&](const std::string& name, const Value& gradient) {
                if (gpu_of(gradient.reals) != nullptr) on_gpu.push_back(gradient.reals);
                report(name, gradient);
              });
  state_->measure_and_collect(on_gpu);
  state_->replicas.clear();
}

const std::optional<Magnitudes>& Run::magnitudes() const { return state_->magnitudes; }

}  // namespace sampan
