// What parameter servers and their trainers need.

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include <cmath>

#include "sampan/bindings/common.h"
#include "sampan/graph/transfer.h"
#include "sampan/train/shard.h"
#include "sampan/train/trainer.h"
#include "sampan/train/update/gradient.h"
#include "sampan/train/update/pruning.h"

namespace sampan::python {
namespace {

template <class T>
using GivenArray = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;
template <class T>
using GivenArrays = std::map<std::string, GivenArray<T>>;
using NamedArrays = nb::typed<nb::dict, std::string, nb::any>;

template <class T>
std::span<const T> span_of(const GivenArray<T>& array) {
  return {array.data(), array.size()};
}

template <class T>
std::map<std::string, Array<T>> copies_of(const GivenArrays<T>& arrays) {
  std::map<std::string, Array<T>> copies;
  for (const auto& [name, array] : arrays) copies[name] = Array<T>::copy_of(span_of(array));
  return copies;
}

template <class T>
NamedArrays views_of(const std::map<std::string, Array<T>>& arrays) {
  nb::dict views;
  for (const auto& [name, array] : arrays) {
    const nb::capsule owner(new Array<T>(array),
                            [](void* held) noexcept { delete static_cast<Array<T>*>(held); });
    views[name.c_str()] =
        nb::ndarray<nb::numpy, T>(array.data(), {static_cast<std::size_t>(array.size())}, owner);
  }
  return nb::borrow<NamedArrays>(views);
}

// Engine threads call it and drop it, without the GIL.
class PythonFetcher {
 public:
  explicit PythonFetcher(nb::handle function)
      : function_(function.inc_ref().ptr(), [](PyObject* held) {
          if (!nb::is_alive()) return;
          const nb::gil_scoped_acquire gil;
          Py_DECREF(held);
        }) {}

  Array<Real> operator()(const Array<Index>& rows) const {
    const nb::gil_scoped_acquire gil;
    return nb::cast<Value>(nb::handle(function_.get())(to_numpy(rows.data(), rows.size()))).reals;
  }

 private:
  std::shared_ptr<PyObject> function_;
};

void bind_shard(nb::module_& module) {
  nb::class_<Shard>(module, "Shard")
      .def("__init__",
           [](Shard* self, const Settings& settings, const std::string& description) {
             const Attributes attributes = to_attributes(settings);
             const WithoutGil released;
             new (self) Shard(attributes, Description::parse(description).parameters);
           })
      .def("value", &Shard::value)
      .def(
          "write",
          [](Shard& shard, const std::string& name, Index first, const GivenArray<Real>& items) {
            shard.write(name, first, span_of(items));
          },
          Unlocked())
      .def(
          "draw",
          [](Shard& shard, const std::string& name, Index first, const GivenArray<Index>& rows,
             Index width, std::uint64_t seed, double mean, double spread, bool uniform) {
            const InitialValues initial(seed, {name, {1, width}, mean, spread, uniform});
            shard.draw(name, first, initial, span_of(rows));
          },
          Unlocked())
      .def("set_mask",
           [](Shard& shard, const std::string& name, const GivenArray<Index>& words) {
             shard.set_mask(name, Array<Index>::copy_of(span_of(words)));
           })
      .def("blend", [](Shard& shard, const std::string& name, Real keep,
                       const GivenArray<Real>& add) { shard.blend(name, keep, span_of(add)); })
      .def("check", &Shard::check, nb::arg("gradients"), nb::arg("samples"), nb::arg("rate").none(),
           Unlocked())
      .def("commit", &Shard::commit, Unlocked())
      .def("begin_training", &Shard::begin_training, Unlocked())
      .def("catch_up", &Shard::catch_up, Unlocked())
      .def("end_pass", &Shard::end_pass, Unlocked())
      .def("batches", &Shard::batches)
      .def(
          "saved_part",
          [](const Shard& shard, const std::string& name, Index begin, Index end) {
            const Array<Real> part = shard.saved_part(name, {begin, end});
            return to_numpy(part.data(), part.size());
          },
          nb::sig("def saved_part(self, name: str, begin: int, end: int, /) -> typing.Any"))
      .def(
          "state",
          [](const Shard& shard) {
            const OptimizerState state = shard.state();
            return std::tuple(views_of(state.reals), views_of(state.doubles),
                              views_of(state.integers));
          },
          "Views of the optimizer's reals, doubles and integers, valid until the next step.")
      .def(
          "restore",
          [](Shard& shard, const GivenArrays<Real>& reals, const GivenArrays<double>& doubles,
             const GivenArrays<Index>& integers) {
            shard.restore({copies_of(reals), copies_of(doubles), copies_of(integers)});
          },
          Unlocked());
}

void bind_remote_training(nb::module_& module) {
  module.def(
      "make_remote",
      [](ParameterSet& parameters, const std::string& name, nb::handle fetch) {
        RowFetcher fetcher = PythonFetcher(fetch);
        const WithoutGil released;
        parameters.make_remote(name, std::move(fetcher));
      },
      "Drops a table's values. From now on `fetch(rising rows)` gives a Value of those rows.");
  module.def(
      "is_remote",
      [](const ParameterSet& parameters, const std::string& name) {
        return parameters.is_remote(name);
      },
      Unlocked());
  module.def(
      "parameter_version",
      [](const ParameterSet& parameters, const std::string& name) {
        return parameters.version(name);
      },
      Unlocked());
  module.def(
      "initial_values",
      [](const ParameterSet& parameters, const std::string& name) {
        const auto [seed, spec, untouched] = parameters.origin(name);
        return std::tuple(untouched, seed, spec.initial_mean, spec.initial_std,
                          spec.initial_uniform);
      },
      Unlocked(), "Whether a parameter is still to be drawn, and from what.");
  module.def(
      "pruning_mask",
      [](const Value& weights, double ratio) {
        const PruningMask mask = PruningMask::choose(weights.reals, ratio);
        return to_numpy(mask.words().data(), mask.words().size());
      },
      nb::sig("def pruning_mask(weights: Value, ratio: float, /) -> typing.Any"));
  module.def(
      "gradient_norm",
      [](const Value& gradient, bool exact) {
        const double largest = largest_of(gradient.reals);
        return exact && std::isfinite(largest) ? norm_of(gradient.reals, largest) : largest;
      },
      Unlocked(), "The L2 norm, or else the largest magnitude. Infinity if an item is NaN.");
  module.def(
      "statistic_steps",
      [](const TrainingStep& step) {
        std::vector<std::tuple<std::string, double, Value>> steps;
        steps.reserve(step.effects.statistics.size());
        for (const StatisticUpdate& update : step.effects.statistics) {
          steps.emplace_back(update.parameter, update.fraction, to_host(update.observed));
        }
        return steps;
      },
      "For each step of a moving statistic: its name, the fraction kept, what was observed.");
  module.def(
      "refuse_step",
      [](const Trainer& trainer, const TrainingStep& step, const std::string& problem) {
        trainer.refuse(step, problem);
      },
      Unlocked(),
      nb::sig("def refuse_step(trainer: Trainer, step: TrainingStep, problem: str, /) -> "
              "typing.NoReturn"));
}

}  // namespace

void bind_servers(nb::module_& module) {
  bind_shard(module);
  bind_remote_training(module);
}

}  // namespace sampan::python
