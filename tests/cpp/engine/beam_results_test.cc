#include "sampan/runtime/beam_results.h"

#include <doctest/doctest.h>

#include <limits>

namespace sampan::test {
namespace {

// Each token's value is its id / -8.
LayerResult search_result(const std::vector<Index>& first_results, std::vector<Index> starts,
                          const std::vector<Index>& tokens, const std::vector<Real>& scores) {
  const StructurePtr structure = Structure::nested(first_results, std::move(starts));
  LayerResult result{Value::dense(structure, 1), Value::id_column(structure),
                     Value::dense(Structure::sequences(first_results), 1)};
  result.ids->ids = Array<Index>::copy_of(tokens);
  result.prob->reals = Array<Real>::copy_of(scores);
  result.value->allocate();
  for (Index i = 0; i < std::ssize(tokens); ++i) *result.value->row(i) = tokens[i] / Real{-8};
  return result;
}

template <class T>
std::vector<T> as_vector(const Array<T>& items) {
  return {items.begin(), items.end()};
}

TEST_CASE("several beam results get lengths and separators") {
  const LayerResult laid_out = classic_layout(
      search_result({0, 2, 2, 3}, {0, 3, 5, 6}, {7, 4, 1, 6, 1, 2}, {-1, -2, -3}), 2);
  const Real none = -std::numeric_limits<Real>::infinity();
  CHECK(as_vector(laid_out.ids->ids) == std::vector<Index>{3, 7, 4, 1, -1, 2, 6, 1, -1, 1, 2, -1});
  CHECK(laid_out.ids->structure->starts() == std::vector<Index>{0, 9, 9, 12});
  CHECK(laid_out.ids->structure->inner_starts() == std::vector<Index>{0, 5, 9, 12});
  CHECK(as_vector(laid_out.prob->reals) == std::vector<Real>{-1, -2, none, none, -3, none});
  std::vector<Real> values = as_vector(laid_out.value->reals);
  for (Real& value : values) value *= -8;
  CHECK(values == std::vector<Real>{7, 4, 1, 8, 6, 1, 8, 2, 8});
}

TEST_CASE("one beam result is bare tokens with a score") {
  const LayerResult laid_out =
      classic_layout(search_result({0, 1, 2}, {0, 2, 3}, {7, 1, 1}, {-1, -2}), 1);
  CHECK(as_vector(laid_out.ids->ids) == std::vector<Index>{7, 1, 1});
  CHECK(laid_out.ids->structure->level() == 1);
  CHECK(as_vector(laid_out.prob->reals) == std::vector<Real>{-1, -2});
  CHECK(!laid_out.value);
}

}  // namespace
}  // namespace sampan::test
