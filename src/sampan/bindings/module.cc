// The extension module sampan._core. It is private: the package checks arguments before they come
// here. Every call that may take long runs without the GIL.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "sampan/backend/accelerator.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/bindings/common.h"
#include "sampan/bindings/feeding.h"
#include "sampan/bindings/numbers.h"
#include "sampan/formats/model_file.h"
#include "sampan/layers/output_shape.h"
#include "sampan/runtime/beam_results.h"
#include "sampan/runtime/precision.h"
#include "sampan/runtime/streams.h"

namespace nb = nanobind;

namespace sampan::python {
namespace {

void set_error(const char* class_name, const std::exception& error) {
  // Imported only now, so that this module can be loaded alone to generate its stub.
  const nb::object type = nb::module_::import_("sampan._errors").attr(class_name);
  const auto length = static_cast<Py_ssize_t>(std::strlen(error.what()));
  const nb::object message = nb::steal(PyUnicode_DecodeUTF8(error.what(), length, "replace"));
  if (message.is_valid()) PyErr_SetObject(type.ptr(), message.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const PendingError&) {
    return;
  } catch (const ModelError& error) {
    set_error("ModelError", error);
  } catch (const DataError& error) {
    set_error("DataError", error);
  } catch (const NumericError& error) {
    set_error("NumericError", error);
  } catch (const FormatError& error) {
    set_error("FormatError", error);
  } catch (const MemoryError& error) {
    set_error("OutOfMemoryError", error);
  } catch (const Error& error) {
    set_error("Error", error);
  }
}

Range checked_part(const Value& value, Index begin, Index count) {
  expect(value.kind == Kind::kDense && begin >= 0 && count >= 0 && begin <= value.size() - count,
         "a part lies within its value");
  return {begin, begin + count};
}

NumpyArray items_of(const Value& value) {
  if (value.kind == Kind::kIds) return to_numpy(value.ids.data(), value.size());
  return to_numpy(to_dense(value).reals.data(), value.size());
}

nb::list offsets_of(const Value& value) {
  nb::list offsets;
  const auto append = [&](const std::vector<Index>& starts) {
    offsets.append(to_numpy(starts.data(), std::ssize(starts)));
  };
  const int level = value.structure ? value.structure->level() : 0;
  if (level == 2) append(value.structure->first_parts());
  if (level >= 1) append(value.structure->inner_starts());
  return offsets;
}

Value row_set_of(Index rows, Index width, nb::handle ids, nb::handle reals) {
  const Numbers given_ids(ids.ptr());
  const Numbers given_reals(reals.ptr());
  expect(given_ids.valid() && given_reals.valid() && width > 0 && given_reals.size() % width == 0 &&
             given_reals.size() / width == given_ids.size(),
         "a row set has a row for each id");
  Value value = Value::matrix(rows, width);
  value.kind = Kind::kRowSet;
  value.ids = Array<Index>(given_ids.size());
  value.reals = Array<Real>(given_reals.size());
  expect(given_ids.read_ids(value.ids.data()) < 0, "a row set's ids are whole numbers");
  Index previous = -1;
  for (const Index id : value.ids) {
    expect(previous < id && id < rows, "a row set's ids rise within its table");
    previous = id;
  }
  given_reals.read_reals(value.reals.data());
  return value;
}

void bind_settings(nb::module_& module) {
  module.attr("real_bytes") = sizeof(Real);
  module.attr("max_threads") = kMaxThreads;
  module.def("thread_count", &thread_count);
  module.def("running_thread_count", &running_thread_count);
  module.def("set_thread_count", &set_thread_count, Unlocked());
  module.def("backend_name", [] { return std::string(cpu_backend().name); });
  module.def("release_cached_buffers", &release_cached_buffers, Unlocked());
  module.def("memory_statistics", [] {
    const MemoryStatistics now = memory_statistics();
    return std::map<std::string, Index>{{"live_bytes", now.live_bytes},
                                        {"gpu_bytes", live_gpu_bytes()},
                                        {"peak_bytes", now.peak_bytes},
                                        {"cached_bytes", now.cached_bytes},
                                        {"system_allocations", now.system_allocations}};
  });
}

void bind_values(nb::module_& module) {
  nb::class_<Value>(module, "Value")
      .def_static(
          "uninitialised",
          [](Index size) {
            Value value = Value::matrix(1, size);
            value.allocate();
            return value;
          },
          "Reals to be filled by write() and then given to a parameter.")
      .def_static("row_set", &row_set_of,
                  "A gradient of a table: rows, width, rising ids, their reals.")
      .def_static(
          "sum",
          [](const std::vector<Value>& terms) {
            expect(!terms.empty(), "a sum has terms");
            for (const Value& term : terms) {
              expect((term.kind == Kind::kDense || term.kind == Kind::kRowSet) &&
                         term.size() == terms[0].size(),
                     "terms are gradients of one size");
            }
            return sum(terms);
          },
          Unlocked(), "Of dense values and row sets; a row set if all are.")
      .def_prop_ro("is_row_set", [](const Value& value) { return value.kind == Kind::kRowSet; })
      .def(
          "ids", [](const Value& value) { return to_numpy(value.ids.data(), value.ids.size()); },
          nb::sig("def ids(self) -> typing.Any"),
          "A copy of the ids, rows or columns that it stores.")
      .def(
          "entry_starts",
          [](const Value& value) {
            return to_numpy(value.entry_starts.data(), value.entry_starts.size());
          },
          nb::sig("def entry_starts(self) -> typing.Any"), "Where each sparse row's ids begin.")
      .def(
          "view",
          [](const Value& value) {
            return nb::ndarray<nb::numpy, Real>(value.reals.data(),
                                                {static_cast<std::size_t>(value.reals.size())},
                                                nb::find(value));
          },
          nb::sig("def view(self) -> typing.Any"),
          "The stored reals, flat and not copied. Write only to those of uninitialised().")
      .def_ro("rows", &Value::rows)
      .def_ro("width", &Value::width)
      .def_prop_ro("holds_ids", [](const Value& value) { return value.kind == Kind::kIds; })
      .def_prop_ro("is_sparse", [](const Value& value) { return value.kind == Kind::kSparse; })
      .def_prop_ro("image_height",
                   [](const Value& value) { return value.dims.empty() ? 0 : value.dims[2]; })
      .def_prop_ro("image_width",
                   [](const Value& value) { return value.dims.empty() ? 0 : value.dims[3]; })
      .def(
          "part",
          [](const Value& value, Index begin, Index count) {
            Value part = Value::matrix(1, count);
            part.reals = value.reals.slice(checked_part(value, begin, count));
            return part;
          },
          "Shares some of the reals.")
      .def("items", &items_of, nb::sig("def items(self) -> typing.Any"),
           "A flat copy of the ids, or of the reals in dense form.")
      .def("offsets", &offsets_of, nb::sig("def offsets(self) -> list[typing.Any]"),
           "The starts of each level, outermost first.")
      .def(
          "read",
          [](const Value& value, Index begin, Index count) {
            return to_numpy(value.reals.slice(checked_part(value, begin, count)).data(), count);
          },
          nb::sig("def read(self, begin: int, count: int, /) -> typing.Any"))
      .def("write", [](const Value& value, Index begin, nb::handle array) {
        const Numbers numbers(array.ptr());
        expect(numbers.valid(), "values come as an array of native numbers");
        numbers.read_reals(value.reals.slice(checked_part(value, begin, numbers.size())).data());
      });

  nb::class_<LayerResult>(module, "LayerResult")
      .def_ro("value", &LayerResult::value)
      .def_ro("ids", &LayerResult::ids)
      .def_ro("prob", &LayerResult::prob)
      .def("classic_layout", &classic_layout);
}

void bind_feeding(nb::module_& module) {
  nb::class_<InputSpec>(module, "InputSpec")
      .def("__init__",
           [](InputSpec* self, std::string name, int element, int level, Index dim, Index height,
              Index width) {
             expect(element >= 0 && element <= 3 && level >= 0 && level <= 2, "a known data type");
             new (self) InputSpec{std::move(name), static_cast<InputSpec::Element>(element),
                                  level,           dim,
                                  height,          width};
           })
      .def("refuse", &InputSpec::refuse,
           nb::sig("def refuse(self, sample: int, problem: str, /) -> typing.NoReturn"));

  // Each adder returns the number of samples that it found.
  const auto add = [](FedBatch& batch, const InputSpec& slot, Value value) {
    return (batch.values[slot.name] = std::move(value)).structure->samples();
  };
  nb::class_<FedBatch>(module, "Batch")
      .def(nb::init<>())
      .def("add_samples",
           [](FedBatch& batch, const std::vector<InputSpec>& slots,
              const std::vector<Index>& columns, nb::handle samples) {
             std::vector<Value> values = convert_samples(slots, columns, samples.ptr());
             for (std::size_t i = 0; i < slots.size(); ++i) {
               batch.values[slots[i].name] = std::move(values[i]);
             }
           })
      .def("add_cells",
           [add](FedBatch& batch, const InputSpec& slot, nb::handle cells) {
             return add(batch, slot, convert_cells(slot, cells.ptr()));
           })
      .def("add_column",
           [add](FedBatch& batch, const InputSpec& slot, const std::vector<nb::object>& offsets,
                 nb::handle items, nb::handle weights) {
             std::vector<PyObject*> levels;
             levels.reserve(offsets.size());
             for (const nb::object& level : offsets) levels.push_back(level.ptr());
             return add(batch, slot, convert_column(slot, levels, items.ptr(), weights.ptr()));
           })
      .def("samples",
           [](const FedBatch& batch) {
             return batch.values.empty() ? 0 : batch.values.begin()->second.structure->samples();
           })
      .def("value",
           [](const FedBatch& batch, const std::string& name) { return batch.values.at(name); });
}

void bind_runtime(nb::module_& module) {
  module.def("output_shape", [](const std::string& json) {
    const OutputShape shape = output_shape(Description::parse(json).layers);
    return std::pair(shape.dims, shape.has_rows);
  });
  nb::class_<Network> network_class(module, "Network");
  nb::class_<ParameterSet>(module, "ParameterSet")
      .def(nb::init<std::uint64_t>())
      .def(
          "declare",
          [](ParameterSet& set, const std::string& name, std::vector<Index> dims) {
            set.declare({name, std::move(dims)});
          },
          Unlocked())
      .def(
          "declare_all",
          [](ParameterSet& set, const Network& network) {
            for (const ParameterSpec& spec : network.description().parameters) set.declare(spec);
          },
          Unlocked())
      .def("value", &ParameterSet::value, Unlocked())
      .def(
          "set",
          [](ParameterSet& set, const std::string& name, const Value& value) {
            set.set(name, value.reals);
          },
          Unlocked())
      .def(
          "resize",
          [](ParameterSet& set, const std::string& name, const std::vector<Index>& dims,
             const Value& value) { set.resize(name, dims, value.reals); },
          Unlocked())
      .def("leave_files", &ParameterSet::leave_files, Unlocked())
      .def("version", &ParameterSet::version, Unlocked())
      .def(
          "precision", [](const ParameterSet& set) { return name_of(precision_of(set)); },
          Unlocked())
      .def(
          "with_precision",
          [](const ParameterSet& set, const Network& network, const std::string& precision) {
            return with_precision(network.description(), set, precision_named(precision));
          },
          Unlocked())
      .def("snapshot", &ParameterSet::snapshot, Unlocked());

  using Messages = std::pair<Names, Names>;
  network_class
      .def("__init__",
           [](Network* self, const std::string& json) {
             new (self) Network(Description::parse(json));
           })
      .def("results_per_sample",
           [](const Network& network, const std::string& layer) {
             return results_per_sample(network.description(), layer);
           })
      .def(
          "infer",
          [](const Network& network, Names outputs, const FedBatch& batch,
             const ParameterSet& parameters, std::uint64_t seed, std::uint64_t call) {
            const FlushDenormals flush;
            const Run run = network.forward(
                {Mode::kTest, std::move(outputs)}, batch.values, parameters,
                {.key = RandomKey(seed).child("infer").child(call), .poll = WithoutGil::poll});
            return std::pair(run.outputs(), Messages(run.effects().log, run.effects().warnings));
          },
          Unlocked(), "Returns the outputs, and the lines to log with the warnings.")
      .def(
          "infer_in_streams",
          [](const Network& network, Names outputs, const std::vector<FedBatch>& fed,
             const ParameterSet& parameters) {
            const FlushDenormals flush;
            std::vector<Batch> batches;
            batches.reserve(fed.size());
            for (const FedBatch& batch : fed) batches.push_back(batch.values);
            return forward_in_streams(network, {Mode::kTest, std::move(outputs)}, batches,
                                      parameters, {.poll = WithoutGil::poll});
          },
          Unlocked(), "Returns each batch's outputs, for a network that draws and logs nothing.");
}

}  // namespace
}  // namespace sampan::python

NB_MODULE(_core, module) {
  // Objects that a user's daemon thread or traceback holds at exit are no leak of ours.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(sampan::python::translate);
  sampan::python::bind_settings(module);
  sampan::python::bind_gpu(module);
  sampan::python::bind_values(module);
  sampan::python::bind_feeding(module);
  sampan::python::bind_runtime(module);
  sampan::python::bind_lowering(module);
  sampan::python::bind_functions(module);
  sampan::python::bind_files(module);
  sampan::python::bind_training(module);
  sampan::python::bind_manual_training(module);
  sampan::python::bind_servers(module);
  sampan::python::bind_ctc(module);
}
