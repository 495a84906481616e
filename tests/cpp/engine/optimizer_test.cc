#include <doctest/doctest.h>

#include <cmath>
#include <limits>

#include "optimizer_rig.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"

namespace sampan::test {
namespace {

using doctest::Approx;
using doctest::Contains;

const OptimizerChoice kDescent{"momentum", {{"learning_rate", 1}}};

template <class T>
void detach(std::map<std::string, Array<T>>& arrays) {
  for (auto& [name, array] : arrays) {
    array = Array<T>::copy_of({array.data(), static_cast<std::size_t>(array.size())});
  }
}

OptimizerState copied_state(const Optimizer& optimizer) {
  OptimizerState state = optimizer.state();
  detach(state.reals);
  detach(state.doubles);
  detach(state.integers);
  return state;
}

TEST_CASE("schedules count the samples of the current batch too") {
  struct Case {
    const char* schedule;
    double a, b, second_rate;
  };
  for (const Case& c :
       {Case{"constant", 0.5, 0.5, 1}, Case{"poly", 1, 0.5, 1.0 / 3},
        Case{"caffe_poly", 16, 2, 0.25}, Case{"caffe_poly", 7, 2, 0}, Case{"exp", 0.25, 16, 0.5},
        Case{"discexp", 0.5, 3, 0.25}, Case{"linear", 0.1, 0.1, 0.2}, Case{"linear", 0.1, 0.3, 0.3},
        Case{"manual", 0, 0, 0.25}, Case{"pass_manual", 0, 0, 0.5}}) {
    CAPTURE(std::string(c.schedule));
    OptimizerRig rig(
        {"momentum",
         {{"learning_rate", 1}, {"learning_rate_decay_a", c.a}, {"learning_rate_decay_b", c.b}},
         c.schedule},
        table_spec(1, 1), {0});
    rig.step(dense_gradient({0}));
    rig.step(dense_gradient({-1}));
    CHECK(rig.weights()[0] == Approx(c.second_rate));
  }
}

TEST_CASE("a given rate replaces the schedule, even for AdaGrad") {
  OptimizerRig rig({"adagrad", {}, "function"}, table_spec(1, 1), {0});
  rig.optimizer.set_rate(0.5);
  rig.step(dense_gradient({-3}));
  CHECK(rig.weights()[0] == Approx(0.5));
  CHECK(rig.optimizer.batches() == 1);
  rig.optimizer.set_rate(-1);
  CHECK_THROWS_WITH_AS(rig.step(dense_gradient({1})), Contains("rate -1"), NumericError);
}

TEST_CASE("a new training goes on with the counters, the average and the velocity") {
  OptimizerRig rig({"momentum", {{"learning_rate", 1}, {"momentum", 0.5}, {"average_window", 1}}},
                   table_spec(1, 1), {0});
  rig.step(dense_gradient({-1}));
  rig.optimizer.begin_training(rig.parameters);
  CHECK(rig.optimizer.batches() == 1);
  CHECK(rig.saved()[0] == 1);
  rig.step(dense_gradient({0}));
  CHECK(rig.saved()[0] == 1.25);
}

TEST_CASE("clip_norm scales all gradients together, even if their squares overflow") {
  for (const Real size : {0.125F, 1.0F, 1e30F}) {
    ParameterSet parameters(1);
    std::vector<ParameterSpec> specs{table_spec(1, 1), table_spec(1, 1)};
    specs[1].name = text("b");
    for (ParameterSpec& spec : specs) {
      spec.initial_std = 0;
      parameters.declare(spec);
    }
    Optimizer optimizer(
        OptimizerChoice{"momentum", {{"learning_rate", 1}, {"clip_norm", 1}}}.attributes(), specs);
    const Gradients gradients{{"w", dense_gradient({3 * size})},
                              {"b", dense_gradient({-4 * size})}};
    optimizer.check(parameters, gradients, 1);
    optimizer.commit(parameters, gradients, 1);
    CHECK(parameters.value("w").reals[0] == Approx(size < 1 ? -0.375 : -0.6));
    CHECK(parameters.value("b").reals[0] == Approx(size < 1 ? 0.5 : 0.8));
  }
}

TEST_CASE("pruning keeps the largest weights, and its mask outlives a training") {
  ParameterSpec spec = table_spec(5, 2);
  spec.sparsity_ratio = 0.6;
  OptimizerRig rig(kDescent, spec, {1, -9, 2, 7, 3, -7, 7, 0, 4, 5});
  CHECK(rig.weights() == std::vector<Real>{0, -9, 0, 7, 0, -7, 0, 0, 0, 0});
  rig.step(dense_gradient(std::vector<Real>(10, 7)));
  rig.optimizer.begin_training(rig.parameters);
  Value row_set = random_row_set(spec, 1, 1);
  std::fill(row_set.reals.begin(), row_set.reals.end(), 1);
  rig.step(row_set);
  CHECK(rig.weights() == std::vector<Real>{0, -17, 0, -1, 0, -15, 0, 0, 0, 0});
}

TEST_CASE("a refused gradient changes nothing") {
  for (const bool sparse_update : {false, true}) {
    const ParameterSpec spec = table_spec(4, 2, sparse_update);
    const OptimizerChoice choice{"adamw", {{"weight_decay", 0.1}}};
    OptimizerRig rig(choice, spec);
    const auto spoilt = [&](Real item, Index row) {
      Value gradient = random_row_set(spec, 1, 1);
      gradient.reals[3] = item;
      gradient.ids[2] = row;
      return gradient;
    };
    using Limits = std::numeric_limits<Real>;
    CHECK_THROWS_WITH_AS(rig.step(spoilt(Limits::quiet_NaN(), 2)), Contains("'w'"), NumericError);
    CHECK_THROWS_WITH_AS(rig.step(spoilt(Limits::max(), 2)), Contains("overflow"), NumericError);
    CHECK_THROWS_WITH_AS(rig.step(spoilt(0, 4)), Contains("row 4"), ModelError);
    CHECK_THROWS_WITH_AS(rig.step(spoilt(0, 1)), Contains("row 1"), ModelError);
    CHECK_THROWS_WITH_AS(rig.step(dense_gradient({1})), Contains("(4, 2)"), ModelError);
    CHECK_THROWS_AS(rig.step(Value::matrix(4, 2)), ModelError);

    OptimizerRig untroubled(choice, spec);
    for (OptimizerRig* one : {&rig, &untroubled}) one->step(spoilt(1, 2));
    CHECK(rig.weights() == untroubled.weights());
  }
}

TEST_CASE("weights that diverge through their decay alone stay finite") {
  for (const OptimizerChoice& choice :
       {OptimizerChoice{"momentum", {{"learning_rate", 1}, {"l2_rate", 100}, {"momentum", 0.5}}},
        OptimizerChoice{"adagrad", {{"learning_rate", 0.1}, {"l2_rate", 0.5}}},
        OptimizerChoice{"adamw", {{"learning_rate", 1}, {"weight_decay", 100}}}}) {
    OptimizerRig rig(choice, table_spec(1, 1), {1});
    const auto train = [&] {
      for (int batch = 0; batch < 1000; ++batch) rig.step(dense_gradient({0}));
    };
    CHECK_THROWS_AS(train(), NumericError);
    CHECK(std::isfinite(rig.weights()[0]));
    CHECK(std::abs(rig.weights()[0]) > 1e20);
  }
}

TEST_CASE("RMSProp survives a steady gradient") {
  OptimizerRig rig({"rmsprop", {{"rho", 0.5}, {"epsilon", 1e-12}}}, table_spec(1, 3));
  for (int batch = 0; batch < 100; ++batch) rig.step(dense_gradient({1234.567F, 0.777F, 31.1F}));
  for (const Real weight : rig.weights()) CHECK(std::isfinite(weight));
}

TEST_CASE("a row set gives the bits of its dense form, on any number of threads") {
  ParameterSpec spec = table_spec(3001, 37);
  SUBCASE("narrow rows") {}
  SUBCASE("the narrowest rows that are not joined") { spec = table_spec(1201, 64); }
  SUBCASE("wide rows") { spec = table_spec(701, 131); }
  for (const char* method : {"momentum", "rmsprop", "adam"}) {
    OptimizerRig by_rows({method}, spec);
    OptimizerRig dense({method}, spec);
    for (Index batch = 0; batch < 4; ++batch) {
      const Value gradient = random_row_set(spec, batch, 0.3);
      set_thread_count(3);
      by_rows.step(batch == 2 ? to_dense(gradient) : gradient);
      set_thread_count(1);
      dense.step(to_dense(gradient));
    }
    set_thread_count(0);
    CHECK(by_rows.weights() == dense.weights());
  }
}

TEST_CASE("a sparse table has state only for the rows in use, and keeps it as they grow") {
  const ParameterSpec spec = table_spec(140000, 64, true);
  const std::vector<Real> start(spec.size(), 0);
  OptimizerRig rig({"adagrad", {{"learning_rate", 1}}}, spec, start);
  const auto ones = [&](double share) {
    Value gradient = random_row_set(spec, 1, share);
    std::fill(gradient.reals.begin(), gradient.reals.end(), 1);
    return gradient;
  };
  const Value few = ones(0.01);
  const Index bytes_before = memory_statistics().live_bytes;
  rig.step(few);
  CHECK(memory_statistics().live_bytes - bytes_before < spec.size() * Index{sizeof(Real)} / 4);
  CHECK(rig.optimizer.state().reals.at("parameters/w/second").size() == few.reals.size());
  rig.step(ones(0.15));
  CHECK(*rig.parameters.value("w").row(few.ids[7]) == Approx(-1 - std::sqrt(0.5)));
}

TEST_CASE("a restored optimizer goes on bit for bit") {
  for (const char* method : {"momentum", "rmsprop", "adamw", "adadelta"}) {
    for (const bool sparse_update : {false, true}) {
      ParameterSpec spec = table_spec(31, 5, sparse_update);
      spec.sparsity_ratio = 0.2;
      const OptimizerChoice choice{method,
                                   {{"l2_rate", sparse_update ? 0.3 : 0},
                                    {"learning_rate_decay_a", 0.1},
                                    {"learning_rate_decay_b", 0.5},
                                    {"average_window", 0.5},
                                    {"max_average_window", 4}}};
      OptimizerRig unbroken(choice, spec);
      for (Index batch = 0; batch < 6; ++batch) unbroken.step(random_row_set(spec, batch, 0.1));
      OptimizerRig resumed(choice, spec);
      resumed.parameters.set("w", Array<Real>::copy_of(unbroken.weights()));
      resumed.optimizer.restore(copied_state(unbroken.optimizer));
      for (OptimizerRig* rig : {&unbroken, &resumed}) {
        for (Index batch = 6; batch < 9; ++batch) rig->step(random_row_set(spec, batch, 0.1));
      }
      CHECK(resumed.saved() == unbroken.saved());
      CHECK(resumed.weights() == unbroken.weights());
    }
  }
}

TEST_CASE("a saved state that does not fit is refused") {
  const ParameterSpec spec = table_spec(4, 2, true);
  OptimizerRig rig({"adagrad"}, spec);
  rig.step(random_row_set(spec, 1, 1));
  OptimizerState state = copied_state(rig.optimizer);
  CHECK_THROWS_WITH_AS(OptimizerRig({"adamw"}, spec).optimizer.restore(state), Contains("first"),
                       FormatError);
  CHECK_THROWS_AS(OptimizerRig({"adagrad"}, table_spec(4, 3, true)).optimizer.restore(state),
                  FormatError);
  for (const Index row : {-1, 1, 4}) {
    state.integers.at("parameters/w/rows")[0] = row;
    CHECK_THROWS_AS(rig.optimizer.restore(state), FormatError);
  }
  CHECK(rig.optimizer.batches() == 1);
}

TEST_CASE("settings that cannot work are refused, and idle ones draw a warning") {
  ParameterSpec lasso = table_spec(2, 2);
  lasso.decay_rate_l1 = 0.1;
  const ParameterSpec sparse = table_spec(2, 2, true);
  const ParameterSpec dense = table_spec(2, 2);
  CHECK_THROWS_WITH_AS(OptimizerRig({"momentum", {{"momentum", 0.9}}}, lasso), Contains("l1_rate"),
                       ModelError);
  CHECK_THROWS_AS(OptimizerRig({"momentum", {{"momentum", 0.9}, {"l2_rate", 1}}}, sparse),
                  ModelError);
  CHECK_THROWS_WITH_AS(OptimizerRig({"newton"}, dense), Contains("adamax"), ModelError);

  const auto warning = [](const OptimizerChoice& choice, const ParameterSpec& spec) {
    std::string all;
    for (const std::string& line : OptimizerRig(choice, spec).optimizer.warnings()) all += line;
    return all;
  };
  CHECK(warning({"adam"}, dense).empty());
  CHECK(warning({"adam", {{"l2_rate", 1}}}, lasso).empty());
  CHECK(warning({"adam", {{"l2_rate", 1}}}, dense).empty());
  CHECK(warning({"adam"}, sparse).find("lazy=True") != std::string::npos);
  CHECK(warning({"adagrad", {}, "manual"}, dense).empty());
  CHECK(warning({"momentum", {{"learning_rate_decay_a", 1}}}, dense).find("decay_a") !=
        std::string::npos);
}

}  // namespace
}  // namespace sampan::test
