// A network as a pure function, for a caller that keeps all state itself: values go in, and values
// and gradients come out. Reals stay on the device that computed them.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/tuple.h>

#include <array>
#include <cmath>

#include "sampan/backend/elementwise.h"
#include "sampan/backend/pack_cache.h"
#include "sampan/backend/rows.h"
#include "sampan/base/thread_pool.h"
#include "sampan/bindings/common.h"
#include "sampan/bindings/numbers.h"
#include "sampan/graph/transfer.h"
#include "sampan/runtime/initial_values.h"

namespace sampan::python {
namespace {

using NamedValues = std::map<std::string, Value>;
using LevelOffsets = std::vector<std::vector<Index>>;

const Accelerator* first_gpu(const Devices* devices) {
  return devices != nullptr ? devices->gpus.front() : nullptr;
}

bool is_finite(const Value& value) { return std::isfinite(largest_magnitude(value)); }

// With one wait, if the values lie on one GPU.
bool all_finite(const std::vector<Value>& values) {
  const Accelerator* gpu = values.empty() ? nullptr : gpu_of(values.front().reals);
  std::vector<std::span<const Real>> on_gpu;
  for (const Value& value : values) {
    if (gpu != nullptr && gpu_of(value.reals) == gpu) {
      on_gpu.emplace_back(value.reals);
    } else if (!is_finite(value)) {
      return false;
    }
  }
  if (on_gpu.empty()) return true;
  Downloads downloads;
  const Measurement measurement(gpu, on_gpu, 0, downloads);
  downloads.finish();
  return std::isfinite(measurement.result().largest);
}

// out = alpha * a + beta * b, on the active device.
Array<Real> weighted_sum(Real alpha, const Array<Real>& a, Real beta, const Array<Real>& b) {
  const ElementwiseProgram program{2,
                                   {{.opcode = Opcode::kAffine, .a = 0, .alpha = alpha},
                                    {.opcode = Opcode::kAffine, .a = 1, .alpha = beta},
                                    {Opcode::kAdd, 2, 3}},
                                   {4}};
  const Array<Real> result(a.size());
  const std::array<Operand, 2> inputs{{{a.data()}, {b.data()}}};
  Real* const out = result.data();
  if (a.size() > 0) active_backend().elementwise->run(program, inputs, {&out, 1}, 1, a.size());
  return result;
}

Value copy_of_array(nb::handle array, bool as_ids) {
  const Numbers numbers(array.ptr());
  expect(numbers.valid(), "values come as an array of native numbers");
  Value value = Value::matrix(1, numbers.size());
  value.kind = as_ids ? Kind::kIds : Kind::kDense;
  value.allocate();
  if (as_ids) {
    expect(numbers.read_ids(value.ids.data()) < 0, "ids are whole numbers");
  } else {
    numbers.read_reals(value.reals.data());
  }
  return value;
}

Value as_batch_rows(const Value& items, Index rows, Index width, LevelOffsets offsets) {
  const bool holds_ids = items.kind == Kind::kIds;
  expect(offsets.size() <= 2 && rows >= 0 && width >= 0 &&
             checked_product(rows, width) == (holds_ids ? items.ids.size() : items.reals.size()),
         "rows hold all the items of a value");
  Index end = rows;
  for (auto level = offsets.rbegin(); level != offsets.rend(); ++level) {
    expect(!level->empty() && level->front() == 0 && level->back() == end &&
               std::ranges::is_sorted(*level),
           "offsets rise from 0 to the number of what they count");
    end = std::ssize(*level) - 1;
  }
  StructurePtr structure = Structure::flat(rows);
  if (offsets.size() == 1) structure = Structure::sequences(std::move(offsets[0]));
  if (offsets.size() == 2) {
    structure = Structure::nested(std::move(offsets[0]), std::move(offsets[1]));
  }
  Value value = Value::dense(std::move(structure), width);
  if (holds_ids) {
    value.kind = Kind::kIds;
    value.ids = items.ids;
  } else {
    value.reals = items.reals;
  }
  return value;
}

// A parameter goes to the run's device for good, and keeps its packed forms from run to run.
Value settle(Value& parameter, const Accelerator* gpu) {
  if (gpu_of(parameter.reals) != gpu) {
    parameter.reals = moved_to(gpu, parameter.reals);
    parameter.packs = nullptr;
  }
  if (!parameter.packs) parameter.packs = std::make_shared<PackCache>();
  return parameter;
}

struct FunctionResults {
  std::vector<Value> outputs;
  NamedValues gradients;
  NamedValues statistics;
  std::pair<Names, Names> messages;
};

FunctionResults evaluate_function(const Network& network, const Request& request,
                                  const Batch& batch, const ParameterSet& parameters,
                                  const RunOptions& options) {
  const auto refuse = [&](const std::string& problem) {
    const std::optional<std::string> first =
        network.find_non_finite(request, batch, parameters, options);
    throw NumericError(
        text(problem, first ? text(". The first thing that was not finite is ", *first) : ""));
  };
  FunctionResults results;
  Run run = network.forward(request, batch, parameters, options);
  for (const LayerResult& output : run.outputs()) {
    expect(output.value || output.ids, "an output of a function has a value");
    results.outputs.push_back(output.value.value_or(output.ids.value_or(Value())));
    results.outputs.back().packs = nullptr;
  }
  if (request.gradients) {
    run.backward([&](const std::string& name, const Value& gradient) {
      results.gradients.emplace(name, gradient).first->second.packs = nullptr;
    });
    if (!is_finite(results.outputs.back())) refuse("the loss is not finite");
  }
  const bool measured = run.magnitudes() && std::isfinite(run.magnitudes()->largest);
  const auto check = [&](std::string_view kind, const std::string& name, const Value& value) {
    if (measured && gpu_of(value.reals) != nullptr) return;
    if (!is_finite(value)) refuse(text(kind, " '", name, "' is not finite"));
  };
  for (const auto& [name, gradient] : results.gradients) check("the gradient of", name, gradient);
  const DeviceScope scope(first_gpu(options.devices));
  for (const auto& [name, observed, fraction] : run.effects().statistics) {
    check("the statistic", name, observed);
    Value& moving = results.statistics.try_emplace(name, parameters.value(name)).first->second;
    moving.reals =
        weighted_sum(fraction, moving.reals, 1 - fraction, to_active_memory(observed.reals));
    moving.packs = nullptr;
  }
  results.messages = {run.effects().log, run.effects().warnings};
  return results;
}

std::shared_ptr<ParameterSet> parameters_for(const Network& network,
                                             const std::vector<Value*>& arguments,
                                             const Devices* devices) {
  const std::vector<ParameterSpec>& specs = network.description().parameters;
  expect(specs.size() == arguments.size() && std::ranges::count(arguments, nullptr) == 0,
         "a function gets all of its parameters");
  std::vector<Value> values;
  values.reserve(arguments.size());
  for (Value* argument : arguments) values.push_back(settle(*argument, first_gpu(devices)));

  const WithoutGil unlocked;
  auto parameters = std::make_shared<ParameterSet>(0);
  for (std::size_t i = 0; i < specs.size(); ++i) {
    parameters->declare(specs[i]);
    parameters->share(specs[i].name, to_dense(values[i]));
  }
  return parameters;
}

FunctionResults call_function(const Network& network, Names outputs, bool differentiates,
                              bool training, const Batch& batch, const ParameterSet& parameters,
                              std::uint64_t seed, std::uint64_t call, const Devices* devices) {
  expect(!differentiates || !outputs.empty(), "a function has the cost that it differentiates");
  const WithoutGil unlocked;
  const FlushDenormals flush;
  Request request{training ? Mode::kTrain : Mode::kTest, std::move(outputs)};
  request.gradients = differentiates;
  if (differentiates) request.costs = {request.outputs.back()};
  return evaluate_function(network, request, batch, parameters,
                           {.devices = devices,
                            .key = RandomKey(seed).child(call),
                            .poll = WithoutGil::poll,
                            .keeps_outputs_on_device = true});
}

Value mean_of(std::vector<Value> terms, const Devices* devices) {
  expect(!terms.empty(), "a mean has terms");
  const DeviceScope scope(first_gpu(devices));
  for (Value& term : terms) {
    expect(
        (term.kind == Kind::kDense || term.kind == Kind::kRowSet) && term.size() == terms[0].size(),
        "terms are gradients of one size");
    term = moved_to(active_gpu(), term);
  }
  Value mean = sum(terms);
  mean.reals = weighted_sum(1 / static_cast<Real>(terms.size()), mean.reals, 0, mean.reals);
  mean.packs = nullptr;
  return mean;
}

// A table, the row set whose ids say where to write, and the new rows.
using RowWrite = std::tuple<Value*, const Value*, const Value*>;

// In place, unless something else holds a table's numbers. All that can fail comes first.
void write_rows(const std::vector<RowWrite>& writes) {
  std::vector<Array<Real>> negated;
  for (const auto& [table, touched, rows] : writes) {
    expect(table != nullptr && touched != nullptr && rows != nullptr &&
               touched->kind == Kind::kRowSet && table->reals.size() == touched->size() &&
               rows->reals.size() == touched->reals.size(),
           "written rows fit their table");
    const DeviceScope scope(gpu_of(rows->reals));
    table->reals = to_active_memory(table->reals);
    table->packs = nullptr;
    if (!table->reals.unique()) {
      const Array<Real> own(table->reals.size());
      copy_numbers(table->reals.data(), own.size(), own.data());
      table->reals = own;
    }
    const Array<Real> old(rows->reals.size());
    active_backend().rows->gather(table->reals.data(), touched->ids.data(), touched->ids.size(),
                                  touched->width, old.data());
    negated.push_back(weighted_sum(-1, old, 0, old));
  }
  // The kernels can only add to scattered rows. Adding a row's negative leaves exact zeros.
  auto old = negated.begin();
  for (const auto& [table, touched, rows] : writes) {
    const DeviceScope scope(gpu_of(rows->reals));
    for (const Real* terms : {(old++)->data(), rows->reals.data()}) {
      active_backend().rows->scatter_add(terms, touched->ids.data(), touched->ids.size(),
                                         touched->width, table->reals.data());
    }
  }
}

Value draw_values(const std::string& name, std::vector<Index> dims, double mean, double spread,
                  bool uniform, std::uint64_t seed) {
  const ParameterSpec spec{name, std::move(dims), mean, spread, uniform};
  Value value = Value::matrix(spec.rows(), spec.width());
  value.reals = InitialValues(seed, spec).all();
  return value;
}

}  // namespace

void bind_functions(nb::module_& module) {
  nb::class_<FunctionResults>(module, "FunctionResults")
      .def_prop_ro(
          "outputs", [](const FunctionResults& all) { return all.outputs; }, nb::rv_policy::move)
      .def_prop_ro(
          "gradients", [](const FunctionResults& all) { return all.gradients; },
          nb::rv_policy::move)
      .def_prop_ro(
          "statistics", [](const FunctionResults& all) { return all.statistics; },
          nb::rv_policy::move)
      .def_ro("messages", &FunctionResults::messages);
  module.def("parameters_for", &parameters_for, nb::arg("network"), nb::arg("values"),
             nb::arg("devices").none(), "Shares the values, which are in the description's order.");
  module.def("call_function", &call_function, nb::arg("network"), nb::arg("outputs"),
             nb::arg("differentiates"), nb::arg("training"), nb::arg("batch"),
             nb::arg("parameters"), nb::arg("seed"), nb::arg("call"), nb::arg("devices").none(),
             "The last output is the cost. The statistics are the moving ones after this batch.");
  module.def("copy_of_array", &copy_of_array, "A flat value of ids or of reals.");
  module.def("as_batch_rows", &as_batch_rows,
             "Shares the stored items as rows, with offsets from the outermost level on.");
  module.def("on_host", [](const Value& value) { return to_host(value); }, Unlocked());
  module.def("all_finite", &all_finite, Unlocked());
  module.def("mean_of", &mean_of, nb::arg("terms"), nb::arg("devices").none(), Unlocked(),
             "Of dense values and row sets; a row set if all are.");
  module.def("write_rows", &write_rows);
  module.def("draw_values", &draw_values, Unlocked(),
             "Name, dims, mean, deviation or half the range, whether uniform, seed.");
}

}  // namespace sampan::python
