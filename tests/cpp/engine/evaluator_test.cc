#include "sampan/train/evaluator.h"

#include <doctest/doctest.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <limits>

#include "sampan/base/error.h"

namespace sampan::test {
namespace {

using doctest::Approx;
using doctest::Contains;
using Entries = std::map<std::string, Attributes::Entry, std::less<>>;
using Inputs = std::vector<LayerResult>;

LayerResult reals(const std::vector<Real>& items, Index width = 1,
                  StructurePtr structure = nullptr) {
  if (!structure) structure = Structure::flat(static_cast<Index>(items.size()) / width);
  Value value = Value::dense(std::move(structure), width);
  value.reals = Array<Real>::copy_of(items);
  return {.value = value};
}

LayerResult ids(const std::vector<Index>& items, StructurePtr structure = nullptr) {
  if (!structure) structure = Structure::flat(static_cast<Index>(items.size()));
  Value value = Value::id_column(std::move(structure));
  value.ids = Array<Index>::copy_of(items);
  return {.ids = value};
}

LayerSpec described(const char* type, const std::vector<std::string>& roles,
                    const Entries& attrs = {}) {
  return {.name = "m", .type = type, .inputs = roles, .roles = roles, .attrs = {type, attrs}};
}

struct Outcome {
  std::map<std::string, double> metrics;
  std::string log;
};

// Counts the batches as the trainer does.
Outcome evaluate(const LayerSpec& spec, const std::vector<Inputs>& batches) {
  const auto pass = make_evaluator(spec);
  std::vector<std::string> lines;
  for (const Inputs& inputs : batches) {
    const auto batch = make_evaluator(spec);
    batch->add(inputs, lines);
    pass->merge(*batch);
  }
  Metrics metrics;
  pass->report(metrics);
  Outcome outcome{{metrics.begin(), metrics.end()}};
  for (const std::string& line : lines) outcome.log += line;
  return outcome;
}

double figure(const LayerSpec& spec, const std::vector<Inputs>& batches, const char* key = "m") {
  return evaluate(spec, batches).metrics.at(key);
}

TEST_CASE("means pool their counts over batches") {
  const LayerSpec error = described("classification_error", {"input", "label", "weight"});
  CHECK(figure(error, {{reals({1, 0}), {}, reals({1, 2})}, {reals({1}), {}, reals({5})}}) == 0.75);
  CHECK(figure(error, {}) == 0);
  CHECK(figure(described("sum", {"input"}), {{reals({1, 2, 3, 4}, 2)}}) == 5);
  CHECK(figure(described("sum", {"input"}), {{ids({1, 2})}}) == 1.5);
  CHECK(figure(described("column_sum", {"input"}), {{reals({1, 2, 3, 4}, 2)}}) == 3);
}

TEST_CASE("auc and pnpair equal a count over all pairs") {
  struct Row {
    Real score, weight;
    Index label, query;
  };
  std::vector<Row> rows;
  std::vector<Inputs> batches;
  for (Index batch = 0; batch < 9; ++batch) {
    std::vector<Real> scores, weights;
    std::vector<Index> labels, queries;
    for (Index r = 0; r < 2 * batch; ++r) {
      const auto draw = [&](Index element, Index limit) {
        return static_cast<Index>(RandomKey().child(batch).child(r).uniform(element) * limit);
      };
      scores.push_back(static_cast<Real>(draw(0, 9)) / 8);
      weights.push_back(static_cast<Real>(1 + draw(1, 3)));
      labels.push_back(draw(2, 5));
      queries.push_back(draw(3, 3));
      rows.push_back({scores.back(), weights.back(), labels.back(), queries.back()});
    }
    batches.push_back({reals(scores), ids(labels), ids(queries), reals(weights)});
  }
  double area = 0, pairs = 0, concordant = 0, discordant = 0;
  for (const Row& high : rows) {
    for (const Row& low : rows) {
      if (high.label > 0 && low.label == 0) {
        pairs += high.weight * low.weight;
        area += high.weight * low.weight * (high.score == low.score ? 0.5 : high.score > low.score);
      }
      if (high.query != low.query || high.label <= low.label || high.score == low.score) continue;
      (high.score > low.score ? concordant : discordant) += (high.weight + low.weight) / 2;
    }
  }
  const std::vector<std::string> roles{"input", "label", "query_id", "weight"};
  CHECK(figure(described("auc", roles), batches) == Approx(area / pairs));
  CHECK(figure(described("pnpair", roles), batches) == Approx(concordant / discordant));
}

TEST_CASE("when a kind of pair is missing, auc is NaN and pnpair has a value") {
  const LayerSpec auc = described("auc", {"input", "label"});
  CHECK(std::isnan(figure(auc, {{reals({0.25, 1}), ids({1, 1})}})));
  CHECK(figure(auc, {{reals({0.25, 1}), reals({0, 1})}}) == 1);
  CHECK(figure(described("pnpair", {"input", "label", "query_id"}),
               {{reals({1, 2, 3}), ids({0, 1, 2}), ids({7, 7, 7})}}) == 3);
}

TEST_CASE("precision_recall counts the best class, or each column of a multi-label target") {
  const LayerSpec spec = described("precision_recall", {"input", "label"});
  const Inputs batch{reals({1, 0, 0, 1, 1, 0, 0, 1, 0}, 3), ids({0, 1, 1})};
  const auto all = evaluate(spec, {batch}).metrics;
  CHECK(all.size() == 7);
  CHECK(all.at("m.macro-average-precision") == Approx(1.5 / 2));
  CHECK(all.at("m.recal") == Approx(1.5 / 2));
  CHECK(all.at("m.micro-average-precision") == Approx(2.0 / 3));

  const auto one =
      evaluate(described("precision_recall", spec.roles, {{"positive_label", {{1}}}}), {batch});
  CHECK(one.metrics == std::map<std::string, double>{
                           {"m.precision", 1}, {"m.recal", 0.5}, {"m.F1-score", 1 / 1.5}});

  Value label = Value::dense(Structure::flat(2), 2);
  label.kind = Kind::kSparse;
  label.entry_starts = Array<Index>::copy_of(std::vector<Index>{0, 3, 3});
  label.ids = Array<Index>::copy_of(std::vector<Index>{1, 0, 1});
  label.reals = Array<Real>::filled(3, 1);
  const auto multi = evaluate(spec, {{reals({0.5, 0.25, 1, 1}, 2), {.value = label}}}).metrics;
  CHECK(multi.at("m.micro-average-precision") == Approx(1.0 / 3));
  CHECK(multi.at("m.micro-average-recall") == 0.5);
}

LayerSpec chunker(const char* scheme, const std::vector<double>& excluded = {}) {
  return described("chunk", {"input", "label"},
                   {{"chunk_scheme", {{}, {scheme}}},
                    {"num_chunk_types", {{2}}},
                    {"excluded_chunk_types", {excluded}}});
}

TEST_CASE("chunks end with their sequence, type or tag") {
  const StructurePtr structure = Structure::sequences({0, 4, 4, 6});
  const auto check = [&](const LayerSpec& spec, const std::vector<Index>& predicted,
                         const std::vector<Index>& actual, double precision, double recall) {
    const auto got = evaluate(spec, {{ids(predicted, structure), ids(actual, structure)}}).metrics;
    CHECK(got.at("m.precision") == Approx(precision));
    CHECK(got.at("m.recall") == Approx(recall));
  };
  check(chunker("plain"), {0, 0, 2, 1, 1, 1}, {0, 0, 1, 1, 1, 1}, 2.0 / 3, 2.0 / 3);
  check(chunker("IOB"), {0, 1, 0, 1, 1, 4}, {1, 1, 4, 2, 0, 4}, 2.0 / 3, 2.0 / 3);
  check(chunker("IOB", {1}), {0, 1, 0, 1, 1, 4}, {1, 1, 4, 2, 0, 4}, 2.0 / 3, 1);
  check(chunker("IOE"), {0, 1, 0, 0, 3, 3}, {0, 0, 0, 1, 3, 2}, 0.5, 2.0 / 3);
  check(chunker("IOBES"), {0, 2, 1, 3, 4, 5}, {1, 1, 3, 8, 5, 6}, 0.75, 1);
  check(chunker("plain"), {2, 2, 2, 2, 2, 2}, {2, 2, 2, 2, 2, 2}, 0, 0);
}

TEST_CASE("evaluators name the input and the sample that they refuse") {
  const LayerSpec auc = described("auc", {"input", "label"});
  CHECK_THROWS_WITH_AS(evaluate(auc, {{reals({0, 1}), reals({0, 1.5})}}),
                       Contains("'label' is 1.5 in sample 1"), DataError);
  CHECK_THROWS_AS(evaluate(auc, {{reals({std::numeric_limits<Real>::quiet_NaN()}), ids({0})}}),
                  NumericError);
  CHECK_THROWS_WITH_AS(evaluate(auc, {{ids({0}), ids({0})}}), Contains("gives ids"), ModelError);
  CHECK_THROWS_WITH_AS(evaluate(auc, {{reals({0}), ids({0, 1})}}), Contains("2 rows"), ModelError);
  CHECK_THROWS_AS(evaluate(described("auc", {"input"}), {{reals({0})}}), ModelError);
  CHECK_THROWS_AS(evaluate(described("sum", {"input", "weight"}), {{reals({0}), reals({1, 1}, 2)}}),
                  ModelError);
  CHECK_THROWS_WITH_AS(
      evaluate(described("precision_recall", auc.roles), {{reals({0, 1}, 2), ids({2})}}),
      Contains("from 0 to 1"), DataError);
  CHECK_THROWS_AS(evaluate(described("precision_recall", auc.roles, {{"positive_label", {{2}}}}),
                           {{reals({0, 1}, 2), ids({1})}}),
                  ModelError);

  const LayerResult tags = ids({0, 1, 4}, Structure::sequences({0, 1, 3}));
  CHECK_THROWS_WITH_AS(evaluate(chunker("plain"), {{tags, tags}}), Contains("is 4 in sample 1"),
                       DataError);
  CHECK_THROWS_WITH_AS(
      evaluate(chunker("IOB"), {{tags, ids({0, 1, 4}, Structure::sequences({0, 2, 3}))}}),
      Contains("2 steps in sample 0"), DataError);
  CHECK_THROWS_AS(evaluate(chunker("IOB"), {{ids({0}), ids({0})}}), ModelError);
  CHECK_THROWS_WITH_AS(evaluate(chunker("BIO"), {}), Contains("IOBES"), ModelError);
  CHECK_THROWS_WITH_AS(evaluate(described("bleu", {}), {}), Contains("auc"), ModelError);
}

TEST_CASE("printers log each input once") {
  const LayerResult frames = reals({1, 3, 2}, 1, Structure::sequences({0, 3, 3}));
  const Entries two{{"num_results", {{2}}}};
  const Outcome values = evaluate(described("value_printer", {"input"}), {{frames}});
  CHECK(values.log == "value_printer 'm', layer 'input':\n1\n3\n2\nsequence starts: 0 3 3");
  CHECK(values.metrics.empty());
  CHECK(evaluate(described("gradient_printer", {"input"}), {Inputs(1)}).log.empty());
  CHECK(evaluate(described("maxid_printer", {"input"}, two), {{reals({1, 3, 2}, 3)}})
            .log.ends_with(":\n1 : 3, 2 : 2"));
  CHECK(evaluate(described("maxframe_printer", {"input"}, two), {{frames}})
            .log.ends_with(":\n1 : 3, 2 : 2, of 3 frames\nof 0 frames"));
  CHECK(figure(described("classification_error_printer", {"input", "label"}), {{frames, {}}}) == 0);
}

class TemporaryFile {
 public:
  explicit TemporaryFile(const std::string& contents) {
    close(mkstemp(path_.data()));
    std::ofstream(path_) << contents;
  }
  ~TemporaryFile() { std::remove(path_.c_str()); }

  Attributes::Entry entry() const { return {{}, {path_}}; }
  std::string contents() const {
    std::string all;
    std::getline(std::ifstream(path_), all, '\0');
    return all;
  }

 private:
  std::string path_ = "/tmp/sampan-evaluator-XXXXXX";
};

TEST_CASE("seqtext_printer writes plain, nested and generated sequences") {
  const TemporaryFile result("stale");
  const TemporaryFile dictionary("a\r\nb\r\nc");
  Entries attrs{{"result_file", result.entry()}};
  const auto written = [&](const std::vector<std::string>& roles,
                           const std::vector<Inputs>& batches) {
    evaluate(described("seqtext_printer", roles, attrs), batches);
    return result.contents();
  };
  const LayerResult plain = ids({2, 0, 1}, Structure::sequences({0, 2, 3}));
  CHECK(written({"input"}, {{plain}, {plain}}) == "0\t 2 0\n1\t 1\n0\t 2 0\n1\t 1\n");

  attrs["dict_file"] = dictionary.entry();
  LayerResult nested = ids({2, 0, 1}, Structure::nested({0, 2}, {0, 2, 3}));
  CHECK(written({"input", "id_input"}, {{nested, ids({70})}}) == "70\t c a\n\t b\n\n");
  nested.prob = reals({-0.5, -2}, 1, Structure::sequences({0, 2})).value;
  CHECK(written({"input"}, {{nested}}) == "0\n0\t-0.5\t c a\n1\t-2\t b\n\n");

  attrs["delimited"] = {{0}};
  LayerResult best = ids({2, 0}, Structure::nested({0, 1}, {0, 2}));
  best.prob = reals({-1}, 1, Structure::sequences({0, 1})).value;
  CHECK(written({"input"}, {{best}}) == "0\tca\n");
  CHECK_THROWS_WITH_AS(written({"input"}, {{ids({3})}}), Contains("from 0 to 2"), DataError);
  CHECK(result.contents() == "0\tca\n");
  attrs["result_file"].strings[0] += "/below-a-file";
  CHECK_THROWS_WITH_AS(written({"input"}, {{best}}), Contains("cannot be opened"), ModelError);
}

}  // namespace
}  // namespace sampan::test
