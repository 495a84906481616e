// Whole networks on awkward batches, so that the sanitizers see every kind of loop.

#include "sampan/runtime/network.h"

#include <doctest/doctest.h>

#include <cmath>

#include "sampan/base/thread_pool.h"
#include "sketch.h"

namespace sampan::test {
namespace {

using Lengths = std::vector<Index>;
using NamedNumbers = std::map<std::string, std::vector<Real>>;

Lengths starts_of(const Lengths& lengths) {
  Lengths starts{0};
  for (const Index length : lengths) starts.push_back(starts.back() + length);
  return starts;
}

Value waves(StructurePtr structure) {
  Value value = Value::dense(std::move(structure), Sketch::kWidth);
  value.allocate();
  for (Index i = 0; i < value.size(); ++i) value.reals[i] = std::sin(static_cast<Real>(i + 1));
  return value;
}

// "x", "words" and "nested" have the given numbers of steps; "source" has others.
Batch batch_of(const Lengths& steps) {
  const Lengths starts = starts_of(steps);
  Lengths parts(starts.back());
  Lengths sources(steps.size());
  for (Index i = 0; i < std::ssize(parts); ++i) parts[i] = (i * 2) % 5;
  for (Index i = 0; i < std::ssize(sources); ++i) sources[i] = (i * 3) % 4;
  Value words = Value::id_column(Structure::sequences(starts));
  words.allocate();
  for (Index i = 0; i < words.rows; ++i) words.ids[i] = (i % (Sketch::kWidth + 1)) - 1;
  return {{"words", words},
          {"x", waves(words.structure)},
          {"row", waves(words.structure->collapsed())},
          {"source", waves(Structure::sequences(starts_of(sources)))},
          {"nested", waves(Structure::nested(starts, starts_of(parts)))}};
}

Sketch with_data() {
  Sketch sketch;
  for (const auto& [name, value] : batch_of({})) sketch.add(name, "data", {});
  return sketch;
}

// The outputs, and the gradients if they are asked for.
NamedNumbers run(const Network& network, const Request& request, const Batch& batch) {
  ParameterSet parameters(1);
  for (const ParameterSpec& spec : network.description().parameters) parameters.declare(spec);
  NamedNumbers found;
  const auto keep = [&](const std::string& name, Value value) {
    value = to_dense(value);
    found[name].assign(value.reals.begin(), value.reals.end());
  };
  Run pass = network.forward(request, batch, parameters, {});
  for (std::size_t i = 0; i < request.outputs.size(); ++i) {
    keep(request.outputs[i], *pass.outputs()[i].value);
  }
  if (request.gradients) pass.backward(keep);
  CHECK_FALSE(network.find_non_finite(request, batch, parameters, {}));
  return found;
}

void check_passes_change_nothing(const Sketch& sketch, const Request& request) {
  const Network plain(sketch.description(), PassOptions::none());
  const Network fast(sketch.description(), PassOptions());
  for (const Lengths& steps : {Lengths{0}, {0, 0}, {1}, {3, 0, 1, 2}, {9, 1, 0, 12, 4, 9, 0}}) {
    const Batch batch = batch_of(steps);
    set_thread_count(1);
    const NamedNumbers expected = run(plain, request, batch);
    for (const int threads : {1, 2, 3, 4}) {
      set_thread_count(threads);
      const NamedNumbers found = run(fast, request, batch);
      REQUIRE(found.size() == expected.size());
      for (const auto& entry : expected) {
        const std::vector<Real>& numbers = found.at(entry.first);
        CAPTURE(entry.first);
        REQUIRE(numbers.size() == entry.second.size());
        for (std::size_t i = 0; i < numbers.size(); ++i) {
          CHECK(numbers[i] == doctest::Approx(entry.second[i]).epsilon(1e-3));
        }
      }
    }
  }
  set_thread_count(0);
}

void check_training(Sketch& sketch, const std::string& output) {
  const std::string cost = sketch.cost(output);
  check_passes_change_nothing(sketch, {Mode::kTrain, {cost, output}, false, true, false, {cost}});
}

TEST_CASE("network: stacked LSTMs over embeddings") {
  Sketch s = with_data();
  const std::string top = s.lstm("top", s.lstm("bottom", s.embedding("vectors", "words")));
  check_training(s, s.add("most", "pooling", {top}));
}

TEST_CASE("network: two levels of GRUs that read both ways") {
  Sketch s = with_data();
  const std::string both = s.fc("both", {s.gru("a", "x"), s.gru("b", "x", true)});
  check_training(s, s.fc("top", {s.gru("c", both), s.gru("d", both, true)}));
}

TEST_CASE("network: a reversed cell with a boot layer, attention and dropout") {
  Sketch s = with_data();
  const std::string boot = s.fc("boot", {"row"});
  const std::string encoded = s.lstm("encoded", "source");
  s.begin_step();
  const std::string before = s.memory("h", boot);
  const std::string seen = s.attention("seen", s.step_input("whole", encoded, true), before);
  s.fc("full", {s.step_input("step", "x", false), before, seen});
  s.add("h", "dropout", {"full"}, "", R"("drop_rate":0.3,"error_clipping":2)");
  check_training(s, s.end_group("x", "h", true));
}

TEST_CASE("network: a memory of a growing sequence") {
  Sketch s = with_data();
  const std::string boot = s.fc("boot", {"source"});
  s.begin_step();
  s.add("joined", "seq_concat", {s.memory("all", boot), s.step_input("part", "nested", false)});
  check_training(s, s.end_group("nested", s.fc("all", {"joined"})));
}

TEST_CASE("network: nested groups") {
  for (const bool carries_state : {false, true}) {
    Sketch s = with_data();
    const std::string encoded = s.fc("encoded", {"source"});
    s.begin_step();
    const std::string state = s.memory("end");
    s.step_input("part", "nested", false);
    s.step_input("outer whole", encoded, true);
    s.begin_step();
    const std::string before = s.memory("h", carries_state ? state : "");
    const std::string seen =
        s.attention("seen", s.step_input("whole", "outer whole", true), before);
    s.fc("h", {s.step_input("word", "part", false), seen});
    s.fc("end", {s.add("last", "last_seq", {s.end_group("part", "h")}), state});
    check_training(s, s.end_group("nested", "end"));
  }
}

TEST_CASE("network: beam search with attention and further outputs") {
  for (const int beam_size : {1, 2, 7}) {
    Sketch s = with_data();
    s.begin_step();
    const std::string before = s.memory("h", "row");
    const std::string seen = s.attention("seen", s.step_input("whole", "source", true), before);
    s.fc("h", {s.embedding("token", s.memory("next")), before, seen});
    s.add("next", "max_id", {s.fc("p", {"h"}, "softmax")});
    s.end_step("search", "beam_search", "source", {"next", "h", "seen/weights"},
               text(R"("bos_id":0,"eos_id":1,"max_length":4,"beam_size":)", beam_size));
    check_passes_change_nothing(s, {Mode::kTest, {"next/all", "h/all", "seen/weights/all"}});
  }
}

}  // namespace
}  // namespace sampan::test
