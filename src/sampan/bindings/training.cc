#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/shared_ptr.h>

#include "sampan/bindings/common.h"
#include "sampan/formats/model_file.h"
#include "sampan/graph/transfer.h"
#include "sampan/runtime/profile.h"
#include "sampan/train/trainer.h"
#include "sampan/train/update/settings.h"

namespace sampan::python {
namespace {

using Counts = std::map<std::string, std::vector<double>>;

void bind_accumulator(nb::module_& module) {
  nb::class_<MetricAccumulator>(module, "MetricAccumulator")
      .def("batches", &MetricAccumulator::batches)
      .def("samples", &MetricAccumulator::samples)
      .def("cost_per_sample", &MetricAccumulator::cost_per_sample)
      .def("metrics", &MetricAccumulator::metrics)
      .def("merge", &MetricAccumulator::merge)
      .def(
          "counts",
          [](MetricAccumulator& accumulator) {
            std::map<std::string, Array<double>> arrays;
            accumulator.save(arrays);
            Counts counts;
            for (const auto& [name, array] : arrays)
              counts[name].assign(array.begin(), array.end());
            return counts;
          },
          "What an empty accumulator of the same network, in any process, can restore.")
      .def("restore", [](MetricAccumulator& accumulator, const Counts& counts) {
        std::map<std::string, Array<double>> arrays;
        for (const auto& [name, numbers] : counts) arrays[name] = Array<double>::copy_of(numbers);
        accumulator.restore(arrays);
      });
}

void bind_step(nb::module_& module) {
  nb::class_<TrainingStep>(module, "TrainingStep")
      .def(
          "accumulator", [](const TrainingStep& step) { return &step.accumulator; },
          nb::rv_policy::reference_internal)
      .def_ro("samples", &TrainingStep::samples)
      .def("output_names", [](const TrainingStep& step) { return step.request.outputs; })
      .def("outputs", [](const TrainingStep& step) { return step.outputs(); })
      .def("gradients",
           [](const TrainingStep& step) {
             Gradients on_host;
             for (const auto& [name, gradient] : step.gradients)
               on_host.emplace(name, moved_to(nullptr, gradient));
             return on_host;
           })
      .def("gradient",
           [](const TrainingStep& step, const std::string& name) {
             const auto found = step.gradients.find(name);
             return found == step.gradients.end() ? std::nullopt
                                                  : std::optional(to_host(found->second));
           })
      .def(
          "set_gradients",
          [](TrainingStep& step, Gradients gradients, Index samples) {
            expect(step.phase == TrainingStep::Phase::kEvaluated,
                   "gradients are replaced before the check");
            step.gradients = std::move(gradients);
            step.magnitudes.reset();
            step.samples = samples;
          },
          "Replaces the gradients by those of a batch of so many samples.")
      .def(
          "statistics",
          [](const TrainingStep& step) {
            Names names;
            for (const StatisticUpdate& update : step.effects.statistics)
              names.push_back(update.parameter);
            return names;
          },
          "The moving statistics that the commit will write.")
      .def("take_messages", [](TrainingStep& step) {
        return std::pair(std::exchange(step.effects.log, {}),
                         std::exchange(step.effects.warnings, {}));
      });
}

void bind_profile(nb::module_& module) {
  nb::class_<Profile>(module, "Profile")
      .def(nb::init<>())
      .def(
          "record",
          [](Profile& profile, nb::handle work) {
            const Profile::Recording recording(profile);
            work();
          },
          "Calls a function, and times the runs that it starts.")
      .def("note_memory", &Profile::note_memory)
      .def("peak_bytes", &Profile::peak_bytes)
      .def("host_ops", &Profile::host_ops)
      .def("layers", [](const Profile& profile) {
        std::map<std::string, std::pair<double, double>> layers;
        for (const auto& [title, spent] : profile.layers())
          layers[title] = {spent.forward, spent.backward};
        return layers;
      });
}

void bind_trainer(nb::module_& module) {
  nb::class_<Trainer>(module, "Trainer")
      .def("__init__",
           [](Trainer* self, std::shared_ptr<Network> network,
              std::shared_ptr<ParameterSet> parameters, Names costs, const Settings& settings,
              std::uint64_t seed) {
             new (self) Trainer(std::move(network), std::move(parameters), std::move(costs),
                                to_attributes(settings), seed);
           })
      .def("warnings", &Trainer::warnings)
      .def("empty_accumulator", &Trainer::empty_accumulator)
      .def("carry_state", &Trainer::carry_state, Unlocked())
      .def("accumulate", &Trainer::accumulate, Unlocked())
      .def("accumulated", &Trainer::accumulated, Unlocked())
      .def("freeze", &Trainer::freeze, Unlocked())
      .def("begin_training", &Trainer::begin_training, Unlocked())
      .def("batches", &Trainer::batches)
      .def("commits", &Trainer::commits, Unlocked())
      .def("restore", &Trainer::restore, nb::arg("file"), nb::arg("grow") = false, Unlocked())
      .def_static("commits_in", &Trainer::commits_in)
      .def("save",
           [](const Trainer& trainer, const ModelFile& file, MetricAccumulator& pass,
              const nb::bytes& path) {
             const std::string name(path.c_str(), path.size());
             const WithoutGil released;
             trainer.save(file, pass, name);
           })
      .def("set_rate", &Trainer::set_rate)
      .def("end_pass", &Trainer::end_pass, Unlocked())
      .def("catch_up", &Trainer::catch_up, Unlocked())
      .def(
          "saved_part",
          [](const Trainer& trainer, const std::string& name, Index begin, Index end) {
            Value part = Value::matrix(1, end - begin);
            part.reals = trainer.saved_part(name, {begin, end});
            return part;
          },
          Unlocked())
      .def(
          "forward",
          [](const Trainer& trainer, const FedBatch& batch, bool training, Index pass, Index number,
             Names other_outputs, Index rank) {
            return trainer.forward(batch.values,
                                   {training ? Mode::kTrain : Mode::kTest, pass, number,
                                    std::move(other_outputs), WithoutGil::poll, rank});
          },
          nb::arg("batch"), nb::arg("training"), nb::arg("pass_id"), nb::arg("number"),
          nb::arg("other_outputs"), nb::arg("rank") = 0, Unlocked())
      .def("backward", &Trainer::backward, nb::arg("step"), nb::arg("report").none() = nb::none(),
           Unlocked())
      .def("idle_step", &Trainer::idle_step)
      .def("check_statistics", &Trainer::check_statistics, Unlocked())
      .def("commit_statistics", &Trainer::commit_statistics, Unlocked())
      .def("check", &Trainer::check, Unlocked())
      .def("commit", &Trainer::commit, Unlocked())
      .def("evaluate", &Trainer::evaluate, Unlocked())
      .def("replay", &Trainer::replay, Unlocked());
}

}  // namespace

Attributes to_attributes(const Settings& settings) {
  std::map<std::string, Attributes::Entry, std::less<>> entries;
  for (const auto [name, value] : settings) {
    Attributes::Entry& entry = entries[nb::cast<std::string>(name)];
    if (nb::isinstance<nb::str>(value)) {
      entry.strings.push_back(nb::cast<std::string>(value));
    } else if (nb::isinstance<nb::list>(value)) {
      entry.numbers = nb::cast<std::vector<double>>(value);
    } else {
      entry.numbers.push_back(nb::cast<double>(value));
    }
  }
  return {"the optimizer", std::move(entries)};
}

void bind_training(nb::module_& module) {
  module.def("is_cost_type", [](const std::string& type) { return is_cost_type(type); });
  module.def("schedule_names", &schedule_names);
  module.def("setting_bounds", [](const std::string& name, const std::string& schedule) {
    const Bounds bounds = setting_bounds(name, schedule);
    return std::pair(std::string(bounds.accepted), std::function(bounds.holds));
  });
  bind_accumulator(module);
  bind_step(module);
  bind_profile(module);
  bind_trainer(module);
}

}  // namespace sampan::python
