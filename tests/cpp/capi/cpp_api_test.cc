#include <vector>

#include "classifier.h"

using sampan::Column;
using sampan::Model;

namespace {

Model random_model(std::string_view description) {
  const ScratchFile file;
  save_random(description, file);
  return Model::load(file.path());
}

// Its output is its input, of whatever kind.
constexpr std::string_view kEcho =
    R"({"layers": [{"name": "x", "type": "data", "size": 3}], "inputs": ["x"], "outputs": ["x"]})";

}  // namespace

TEST_CASE("every kind of column goes in and comes out") {
  const Model model = random_model(kEcho);
  const auto echo = [&](const Column& column) { return model.predict({{"x", column}})[0]; };
  using Reals = std::vector<paddle_real>;
  CHECK(echo(Column::sparse(3, {0, 1, 2}, {2, 0})).values == Reals{0, 0, 1, 1, 0, 0});
  CHECK(echo(Column::sparse(3, {0, 1}, {1}, {5})).values == Reals{0, 5, 0});
  CHECK(echo(Column::of_ids({2, 0})).ids == std::vector{2, 0});
  CHECK(echo(Column::dense(3, {})).values.empty());

  Column nested = Column::dense(3, {1, 2, 3, 4, 5, 6});
  nested.starts = {0, 2};
  nested.sub_starts = {0, 1, 2};
  const Column seen = echo(nested);
  CHECK(seen.values == nested.values);
  CHECK(seen.starts == nested.starts);
  CHECK(seen.sub_starts == nested.sub_starts);
}

TEST_CASE("a model names its ends, and gives hidden layers") {
  const Model model = random_model(kClassifier);
  CHECK(model.inputs() == std::vector<std::string>{"words"});
  CHECK(model.outputs() == std::vector<std::string>{"classes"});
  CHECK(model.metadata() == "null");
  const Column steps =
      model.predict({{"words", Column::of_id_sequences({{1, 2}, {}})}}, {"lstm"})[0];
  CHECK(steps.width == 64);
  CHECK(steps.starts == std::vector{0, 2, 2});
}

TEST_CASE("a copy in another precision predicts nearly the same") {
  const Model model = random_model(kClassifier);
  const sampan::Batch batch{{"words", Column::of_id_sequences({{1, 2, 3}})}};
  const auto exact = model.predict(batch)[0].values;
  const auto rounded = model.with_precision("int8").predict(batch)[0].values;
  CHECK(rounded != exact);
  CHECK(rounded[0] == doctest::Approx(exact[0]).epsilon(0.02));
  CHECK_THROWS_WITH_AS(model.with_precision("int4"), doctest::Contains("'int4'"), sampan::Error);
}

TEST_CASE("errors carry the library's message") {
  using doctest::Contains;
  const Model model = random_model(kClassifier);
  const sampan::Batch batch{{"words", Column::of_id_sequences({{1}})}};
  CHECK_THROWS_WITH_AS(Model::from_bytes("not a model"), Contains("neither"), sampan::Error);
  CHECK_THROWS_WITH_AS(model.predict({}), Contains("'words'"), sampan::Error);
  CHECK_THROWS_WITH_AS(model.predict(batch, {"absent"}), Contains("'absent'"), sampan::Error);
  CHECK_THROWS_WITH_AS(model.generate(batch), Contains("no beam search"), sampan::Error);
  CHECK_THROWS_WITH_AS(model.predict({{"words", Column::dense(2, {1})}}), Contains("whole rows"),
                       sampan::Error);
}
