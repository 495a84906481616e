#include "sampan/runtime/network.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/layers/lower.h"
#include "sampan/ops/table.h"
#include "sampan/passes/passes.h"
#include "sampan/runtime/executor.h"

namespace sampan {
namespace {

struct Compiled : Lowered {
  Compiled(const Description& description, const Request& request, const DataTypes& types,
           const PassOptions& passes)
      : Lowered(lower(description, request, types, passes.hoist && passes.sink)),
        program(compile(*graph, request.gradients, passes)) {}

  Program program;
};

DataTypes types_of(const Batch& batch) {
  DataTypes types;
  for (const auto& [name, value] : batch) {
    types[name] = {value.kind, value.structure->level(),
                   value.image.height > 0 ? kVaries : value.width};
  }
  return types;
}

// A row that is still to be drawn is cheap to look up, but other ops would draw it too often.
bool is_read_by_row(const Graph& graph, int table, bool remote) {
  const std::vector<int>& readers = graph.readers(table);
  return std::all_of(readers.begin(), readers.end(), [&](int reader) {
    const std::string_view op = graph.node(reader).op->name();
    return remote ? ops::reads_by_row(op) : op == ops::kLookup || op == ops::kTableGradient;
  });
}

Value fetch(const ParameterSet& parameters, const std::string& name, const Graph& graph,
            const Lowered::Parameter& wanted) {
  if (!parameters.contains(name)) {
    throw ModelError(text(graph.source_title(wanted.value), " needs parameter '", name,
                          "', which is not among the given parameters. Automatic names go on "
                          "counting when a network is built again; build it in sampan.scope()"));
  }
  const ParameterSpec found = parameters.spec(name);
  if (found.size() != wanted.rows * wanted.width) {
    throw ModelError(text("parameter '", name, "' is ", found.rows(), " by ", found.width(),
                          ", but ", graph.source_title(wanted.value), " needs ", wanted.rows,
                          " by ", wanted.width));
  }
  const bool by_row = found.rows() == wanted.rows && wanted.rows > 1 &&
                      is_read_by_row(graph, wanted.value, parameters.is_remote(name));
  Value value = by_row ? parameters.table(name) : parameters.value(name);
  value.rows = wanted.rows;
  value.width = wanted.width;
  return value;
}

bool is_finite(const Value& value) { return std::isfinite(largest_magnitude(value)); }

}  // namespace

struct Run::State {
  State(std::shared_ptr<const Compiled> code, const Batch& batch, const ParameterSet& parameters,
        RunOptions run_options)
      : compiled(std::move(code)),
        options(std::move(run_options)),
        frame(compiled->graph->value_count()),
        delivered(compiled->ports.size()) {
    const Graph& graph = *compiled->graph;
    for (const auto& [name, value] : compiled->data) frame[value].value = batch.at(name);
    for (const auto& [name, wanted] : compiled->parameters) {
      if (graph.readers(wanted.value).empty()) continue;
      frame[wanted.value].value = fetch(parameters, name, graph, wanted);
    }
  }

  void run(const Block& block, FunctionRef<void(const std::string&, const Value&)> report,
           const Executor::Watcher& watcher = nullptr) {
    const auto receive = [&](int port, const Value& value) {
      if (compiled->ports[port].empty()) {
        delivered[port] = value;
      } else {
        report(compiled->ports[port], value);
      }
    };
    const FunctionRef<void(int, const Value&)> deliver(receive);
    const FlushDenormals flush;
    Executor({compiled->graph.get(), &options, &effects, &deliver}, watcher).run(block, frame);
    outputs = results(compiled->outputs);
    evaluator_inputs.clear();
    for (const auto& ports : compiled->evaluators) evaluator_inputs.push_back(results(ports));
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

  std::shared_ptr<const Compiled> compiled;
  RunOptions options;
  Frame frame;
  std::vector<std::optional<Value>> delivered;  // by port
  std::vector<LayerResult> outputs;
  std::vector<std::vector<LayerResult>> evaluator_inputs;
  RunEffects effects;
  bool can_go_backward = false;
};

struct Network::State {
  std::shared_ptr<const Compiled> compiled(const Request& request, const Batch& batch) {
    std::pair key(request, types_of(batch));
    {
      const std::scoped_lock lock(mutex);
      if (const auto found = programs.find(key); found != programs.end()) return found->second;
    }
    auto fresh = std::make_shared<const Compiled>(description, request, key.second, passes);
    const std::scoped_lock lock(mutex);
    return programs.emplace(std::move(key), std::move(fresh)).first->second;
  }

  Description description;
  PassOptions passes;
  std::mutex mutex;
  std::map<std::pair<Request, DataTypes>, std::shared_ptr<const Compiled>> programs;
};

Network::Network(Description description, PassOptions passes) : state_(std::make_unique<State>()) {
  state_->description = std::move(description);
  state_->passes = passes;
}

Network::~Network() = default;

const Description& Network::description() const { return state_->description; }

Run Network::forward(const Request& request, const Batch& batch, const ParameterSet& parameters,
                     RunOptions options) const {
  auto run = std::make_unique<Run::State>(state_->compiled(request, batch), batch, parameters,
                                          std::move(options));
  run->run(run->compiled->program.forward, [](const std::string&, const Value&) {});
  run->can_go_backward = request.gradients;
  if (!request.gradients) run->frame.clear();
  return Run(std::move(run));
}

std::optional<std::string> Network::find_non_finite(const Request& request, const Batch& batch,
                                                    const ParameterSet& parameters,
                                                    RunOptions options) const {
  Run::State run(std::make_shared<const Compiled>(state_->description, request, types_of(batch),
                                                  PassOptions::none()),
                 batch, parameters, std::move(options));
  const Compiled& compiled = *run.compiled;
  for (const auto& [name, value] : compiled.data) {
    if (!is_finite(run.frame[value].value)) return text("the input of data layer '", name, "'");
  }
  for (const auto& [name, wanted] : compiled.parameters) {
    if (!is_finite(run.frame[wanted.value].value)) return text("parameter '", name, "'");
  }
  std::optional<std::string> first;
  const auto watch = [&](const Call& call) {
    const auto finite = [](const Value* output) { return is_finite(*output); };
    if (first || std::all_of(call.outputs.begin(), call.outputs.end(), finite)) return;
    first = text(call.node->backward ? "the gradient in " : "the output of ", call.title());
  };
  const auto ignore = [](const std::string&, const Value&) {};
  run.run(compiled.program.forward, ignore, watch);
  if (!first) run.run(compiled.program.backward, ignore, watch);
  return first;
}

Run::Run(std::unique_ptr<State> state) : state_(std::move(state)) {}
Run::Run(Run&&) noexcept = default;
Run& Run::operator=(Run&&) noexcept = default;
Run::~Run() = default;

const std::vector<LayerResult>& Run::outputs() const { return state_->outputs; }

const std::vector<std::vector<LayerResult>>& Run::evaluator_inputs() const {
  return state_->evaluator_inputs;
}

const RunEffects& Run::effects() const { return state_->effects; }

Batch Run::last_state() const {
  Batch state;
  for (const auto& [name, port] : state_->compiled->last_state) {
    if (const std::optional<Value>& value = state_->delivered[port]) state.emplace(name, *value);
  }
  return state;
}

void Run::backward(FunctionRef<void(const std::string& parameter, const Value& gradient)> report) {
  expect(state_->can_go_backward, "backward follows a forward pass with gradients, once");
  state_->can_go_backward = false;
  state_->run(state_->compiled->program.backward, report);
  state_->frame.clear();
}

}  // namespace sampan
