// Ops that give the batch's numbers other rows or other offsets. Most of them change the samples.

#include <algorithm>
#include <numeric>

#include "sampan/graph/op.h"
#include "sampan/ops/core/axes.h"
#include "sampan/ops/core/shapes.h"
#include "sampan/ops/registry.h"
#include "sampan/ops/sequence/selection.h"
#include "sampan/ops/sequence/sequence.h"

namespace sampan::ops {
namespace {

Var input_rows(const OpArguments& op, int input = 0, int lowest_level = 0, int highest_level = 2) {
  const Var x = op.inputs[input];
  if (!x.has_rows()) op.graph.refuse("it needs rows, but an input has the shape ", numpy_shape(x));
  if (x.level() < lowest_level || x.level() > highest_level) {
    op.graph.refuse("it cannot take ", level_name(x.level()), " as input ", input);
  }
  return x;
}

Index positive(const OpArguments& op, std::string_view name) {
  const Index number = op.attrs.integer(name);
  if (number < 1) op.graph.refuse(name, " is ", number, ", but must be at least 1");
  return number;
}

Value with_structure(const Call& call, const StructurePtr& structure) {
  if (structure->rows() == call.in(0).rows) return Value::dense(structure, call.in(0).width);
  throw DataError(text(call.title(), " needs ", structure->rows(), " rows from ", call.source(0),
                       ", but got ", call.in(0).rows));
}

Var with_offsets_of(const OpArguments& op) {
  const Var x = input_rows(op);
  const Var model = input_rows(op, 1);
  return regroup("with_offsets_of", x, model, rows_like(model, x.width(), x.kind()),
                 [](const Call& call, Index) { return with_structure(call, call.in(1).structure); })
      .shaped_like(x);
}

// With no offsets, all rows are one sequence.
Var with_offsets(const OpArguments& op) {
  const Var x = input_rows(op);
  const std::vector<Index> starts = op.attrs.integers("offsets");
  if (!starts.empty() && (starts[0] != 0 || !std::ranges::is_sorted(starts))) {
    op.graph.refuse("offsets is ", shape_text(starts), ", but must begin with 0 and never fall");
  }
  const auto shaper = [starts](const Call& call, Index) {
    return with_structure(
        call,
        Structure::sequences(starts.empty() ? std::vector{Index{0}, call.in(0).rows} : starts));
  };
  return regroup("with_offsets", x, {}, restructured(x, 1, x.width(), x.kind()), shaper)
      .shaped_like(x);
}

// A value without rows becomes a batch, whose samples are its slices along the first axis.
Var to_rows(const OpArguments& op) {
  const Var x = op.inputs[0];
  const Dims dims = x.dims();
  if (x.has_rows() || dims.empty()) op.graph.refuse("it cannot make rows of ", numpy_shape(x));
  const Dims row(dims.begin() + 1, dims.end());
  const auto shaper = [rows = dims[0]](const Call&, Index width) {
    return Value::dense(Structure::flat(rows), width);
  };
  return regroup("to_rows", x, {}, {Kind::kDense, product_of(row), 0, kBatch}, shaper)
      .with_dims(row);
}

// The reverse, for a batch with a known number of rows.
Var from_rows(const OpArguments& op) {
  const Var x = input_rows(op);
  if (x.domain() != kBatch) op.graph.refuse("it works on a whole batch, and not inside a group");
  const Index rows = positive(op, "rows");
  Dims dims = x.dims();
  dims.insert(dims.begin(), rows);
  const auto shaper = [rows](const Call& call, Index width) {
    with_structure(call, Structure::flat(rows));
    return Value::matrix(rows, width);
  };
  // As one row, which is how ops read a value without rows.
  const Var matrix = regroup("from_rows", x, {}, {Kind::kDense, x.width()}, shaper);
  return as_row(matrix.with_dims(dims));
}

Selection choose_repeats(const Call& call, bool outer_level) {
  const Structure& items = *call.in(0).structure;
  const Structure& guide = *call.in(1).structure;
  const std::vector<Index>& runs = outer_level ? guide.first_parts() : guide.inner_starts();
  if (items.samples() != std::ssize(runs) - 1) {
    throw DataError(text(call.title(), " repeats ", items.samples(), " items of ", call.source(0),
                         ", but ", call.source(1), " has ", runs.size() - 1, " lengths for them"));
  }
  const Array<Index> copies(runs.back());
  for (Index i = 0; i < items.samples(); ++i) {
    std::fill(copies.data() + runs[i], copies.data() + runs[i + 1], i);
  }
  const StructurePtr structure = structure_of_samples(items, copies, nullptr);
  const Array<Index> index(structure->rows());
  for (Index i = 0; i < copies.size(); ++i) {
    const Range rows = structure->rows_of(i);
    std::iota(index.data() + rows.begin, index.data() + rows.end, items.first_row(copies[i]));
  }
  return {structure, index};
}

// Sample i comes as often as sequence i of input 1 is long, at that level; 0 is the outermost.
Var repeat_samples(const OpArguments& op) {
  const Var x = input_rows(op, 0, 0, 1);
  const Var guide = input_rows(op, 1, 1);
  const Index level = op.attrs.integer("level");
  if (level < 0 || level >= guide.level()) {
    op.graph.refuse("level is ", level, ", but its second input is ", level_name(guide.level()));
  }
  const bool outer = level < guide.level() - 1;
  return select_rows(x, {guide}, restructured(x, x.level(), x.width(), x.kind()),
                     {.choose = [outer](const Call& call) { return choose_repeats(call, outer); },
                      .changes_samples = true,
                      .name = "repeat_samples"});
}

// Each sequence as one row of `length` steps, with zeros after its end.
Var pad_to_length(const OpArguments& op) {
  const Var x = input_rows(op, 0, 1, 1);
  const Index length = positive(op, "length");
  const auto choose = [length](const Call& call) {
    const Structure& source = *call.in(0).structure;
    const auto index = Array<Index>::filled(checked_product(source.samples(), length), -1);
    for (Index sample = 0; sample < source.samples(); ++sample) {
      const Range rows = source.rows_of(sample);
      if (rows.size() > length) {
        throw DataError(text(call.title(), " pads to ", length, " steps, but sample ",
                             source.origin(sample).sample, " has ", rows.size()));
      }
      std::iota(&index[sample * length], &index[sample * length] + rows.size(), rows.begin);
    }
    return Selection{source.collapsed(), index};
  };
  Dims dims = x.dims();
  dims.insert(dims.begin(), length);
  return select_rows(x, {}, per_sample(x, product_of(dims)),
                     {.choose = choose, .pieces = length, .name = "pad_to_length"})
      .with_dims(dims);
}

Var reshape_rows(const OpArguments& op) { return recut(input_rows(op), positive(op, "width")); }

Var reshape_sequences(const OpArguments& op) {
  return recut_sequences(input_rows(op, 0, 0, 1), positive(op, "width"));
}

Var sequence_lengths(const OpArguments& op) { return segment_lengths(input_rows(op, 0, 1), {}, 1); }

Var fill_rows(const OpArguments& op) {
  return fill(input_rows(op), positive(op, "width"), static_cast<Real>(op.attrs.real("value")));
}

}  // namespace

OpDefinitions regrouping_ops() {
  using enum AttributeSpec::Type;
  const auto on_any = [](int inputs, std::vector<AttributeSpec> attributes,
                         Var (*build)(const OpArguments&)) {
    return OpDefinition{inputs, std::move(attributes), build, 0, 0, ~0U};
  };
  return {
      {"with_offsets_of", on_any(2, {}, with_offsets_of)},
      {"with_offsets", on_any(1, {{"offsets", kIntegers}}, with_offsets)},
      {"reshape_rows", on_any(1, {{"width", kInteger}}, reshape_rows)},
      {"reshape_sequences", on_any(1, {{"width", kInteger}}, reshape_sequences)},
      {"repeat_samples", on_any(2, {{"level", kInteger}}, repeat_samples)},
      {"sequence_lengths", on_any(1, {}, sequence_lengths)},
      {"fill_rows", on_any(1, {{"width", kInteger}, {"value", kReal}}, fill_rows)},
      {"pad_to_length", {1, {{"length", kInteger}}, pad_to_length}},
      {"to_rows", {1, {}, to_rows}},
      {"from_rows", {1, {{"rows", kInteger}}, from_rows}},
  };
}

}  // namespace sampan::ops
