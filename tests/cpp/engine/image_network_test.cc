// The front of a speech model on clips of changing length, so that the sanitizers see its ops.

#include <doctest/doctest.h>

#include <cmath>

#include "sampan/runtime/network.h"
#include "sketch.h"

namespace sampan::test {
namespace {

constexpr Index kBins = 21;
constexpr Index kFilters = 20;

std::string convolution(Sketch& sketch, const std::string& x, Index channels, Index groups,
                        const char* window) {
  const std::string name = x + "/conv";
  sketch.parameter(name + "/w", 1, kFilters * channels / groups * 5 * 3);
  return sketch.add(name, "img_conv", {x},
                    text(R"("image":[1,21,21],"filter":[1,5,3],"dilation":[1,1,1],"channels":)",
                         channels, R"(,"num_filters":)", kFilters, R"(,"groups":)", groups,
                         R"(,"shared_biases":true,)", window),
                    text(R"("weights":[")", name, R"(/w"],"bias":")",
                         sketch.parameter(name + "/bias", kFilters, 1), "\""));
}

std::string batch_norm(Sketch& sketch, const std::string& x) {
  const auto parameter = [&](const char* role) {
    return text("\"", sketch.parameter(x + role, 1, kFilters), "\"");
  };
  return sketch.add(
      x + "/norm", "batch_norm", {x}, text(R"("num_channels":)", kFilters),
      text(R"("act":"brelu","weights":[)", parameter("/scale"), ",", parameter("/mean"), ",",
           parameter("/variance"), R"(],"bias":)", parameter("/shift")));
}

Description speech_front() {
  Sketch sketch;
  std::string x = sketch.add("clip", "data", {});
  x = batch_norm(sketch, convolution(sketch, x, 1, 1, R"("stride":[1,2,3],"padding":[0,2,1])"));
  x = batch_norm(sketch, convolution(sketch, x, kFilters, kFilters,
                                     R"("stride":[1,2,1],"padding":[0,2,1],"trans":true)"));
  x = batch_norm(sketch,
                 convolution(sketch, x, kFilters, 1, R"("stride":[1,2,1],"padding":[0,2,1])"));
  const std::string images = text(R"("image":[1,21,21],"channels":)", kFilters, ",");
  x = sketch.add("pool", "img_pool", {x},
                 images + R"("filter":[1,3,3],"stride":[1,2,2],"padding":[0,1,1],)"
                          R"("dilation":[1,1,1],"pool_type":"max")");
  x = sketch.add("bins", "spp", {x}, images + R"("pool_type":"average","pyramid_height":3)",
                 R"("act":"square")");
  sketch.add("cost", "sum_cost", {x}, "", "", 1);
  return sketch.description();
}

Batch clips(Index samples, Index frames) {
  Value value = Value::dense(Structure::flat(samples), kBins * frames);
  value.dims = {1, 1, kBins, frames};
  value.allocate();
  for (Index i = 0; i < value.size(); ++i)
    value.reals[i] = std::sin(static_cast<Real>(i * i % 1009));
  return {{"clip", value}};
}

// The cost of each sample, and then the gradient of the first filters.
std::vector<Real> step(const Network& network, const Batch& batch) {
  ParameterSet parameters(1);
  for (const ParameterSpec& spec : network.description().parameters) parameters.declare(spec);
  Run run = network.forward({Mode::kTrain, {"cost"}, false, true, false, {"cost"}}, batch,
                            parameters, {});
  const Value& costs = *run.outputs()[0].value;
  CHECK(run.effects().statistics.size() == (costs.rows > 0 ? 6 : 0));
  std::vector<Real> numbers(costs.reals.begin(), costs.reals.end());
  std::map<std::string, Value> gradients;
  run.backward([&](const std::string& name, Value found) { gradients[name] = std::move(found); });
  for (const auto& [name, gradient] : gradients) CHECK(std::isfinite(largest_magnitude(gradient)));
  const Array<Real>& first = gradients.at("clip/conv/w").reals;
  numbers.insert(numbers.end(), first.begin(), first.end());
  return numbers;
}

TEST_CASE("a speech model's clips may grow, shrink and be a single frame") {
  const Network network(speech_front());
  for (const auto& [samples, frames] : {std::pair<Index, Index>{3, 4},
                                        {3, 29},
                                        {3, 310},
                                        {3, 17},
                                        {3, 1},
                                        {0, 9},
                                        {1, 50},
                                        {1, 1}}) {
    INFO(samples, " clips of ", frames, " frames");
    const Batch batch = clips(samples, frames);
    const std::vector<Real> found = step(network, batch);
    const std::vector<Real> expected = step(Network(speech_front(), PassOptions::none()), batch);
    REQUIRE(found.size() == samples + (kFilters * 5 * 3));
    for (std::size_t i = 0; i < found.size(); ++i) {
      CHECK(found[i] == doctest::Approx(expected[i]).epsilon(1e-4));
    }
  }
}

}  // namespace
}  // namespace sampan::test
