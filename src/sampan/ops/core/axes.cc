#include "sampan/ops/core/axes.h"

#include <algorithm>
#include <numeric>

#include "sampan/base/memory_limit.h"
#include "sampan/graph/op.h"
#include "sampan/ops/core/columns.h"
#include "sampan/ops/core/shapes.h"
#include "sampan/ops/registry.h"

namespace sampan::ops {
namespace {

constexpr Index kMostAxes = 16;

std::vector<Index> strides_of(const Dims& dims) {
  std::vector<Index> strides(dims.size());
  std::exclusive_scan(dims.rbegin(), dims.rend(), strides.rbegin(), Index{1}, std::multiplies());
  return strides;
}

// Along one axis of a result: how far into the source's row each position lies.
using Offsets = std::vector<Index>;

Offsets evenly_spaced(Index count, Index stride) {
  check_room(count, sizeof(Index));
  Offsets offsets(count);
  for (Index i = 0; i < count; ++i) offsets[i] = i * stride;
  return offsets;
}

std::vector<Offsets> all_positions(const Dims& dims) {
  std::vector<Offsets> axes(dims.size());
  std::ranges::transform(dims, strides_of(dims), axes.begin(), evenly_spaced);
  return axes;
}

// A run of neighbouring columns needs no table, and a whole row no op.
Var gather_axes(Var x, const std::vector<Offsets>& axes) {
  Dims dims;
  for (const Offsets& axis : axes) dims.push_back(std::ssize(axis));
  check_room(product_of(dims), sizeof(Index));
  std::vector<Index> index{0};
  for (const Offsets& axis : axes) {
    std::vector<Index> longer;
    longer.reserve(index.size() * axis.size());
    for (const Index start : index) {
      for (const Index offset : axis) longer.push_back(start + offset);
    }
    index = std::move(longer);
  }
  const auto apart = [](Index a, Index b) { return b != a + 1; };
  if (std::ranges::adjacent_find(index, apart) != index.end()) {
    return gather_columns(as_row(x), std::move(index)).with_dims(dims);
  }
  return columns(as_row(x), index[0], std::ssize(index)).with_dims(dims);
}

Var reshape(const OpArguments& op) {
  const Var x = op.inputs[0];
  Dims dims = op.attrs.integers("shape");
  const std::string wanted = shape_text(dims);
  if (x.has_rows() && (dims.empty() || dims[0] != -1)) {
    x.graph->refuse("the shape ", wanted, " must begin with -1, which stands for the rows");
  }
  if (x.has_rows()) dims.erase(dims.begin());
  const Index size = product_of(x.dims());
  const auto open = std::ranges::find(dims, -1);
  if (open != dims.end()) *open = 1;
  const bool valid = std::ranges::all_of(dims, [](Index extent) { return extent > 0; });
  if (valid && open != dims.end()) *open = size / product_of(dims);
  if (!valid || product_of(dims) != size) {
    x.graph->refuse("cannot reshape ", numpy_shape(x), " to ", wanted, ": ",
                    x.has_rows() ? "each row" : "it", " holds ", size, " numbers");
  }
  if (std::ssize(dims) > kMostAxes) x.graph->refuse("a row may have at most ", kMostAxes, " axes");
  return x.with_dims(dims);
}

Var transpose_axes(const OpArguments& op) {
  const Var x = op.inputs[0];
  std::vector<Index> order = op.attrs.integers("axes");
  const Index rank = std::ssize(x.dims()) + (x.has_rows() ? 1 : 0);
  const std::string given = shape_text(order);
  for (Index& axis : order) axis += axis < 0 ? rank : 0;
  if (!std::ranges::is_permutation(order, evenly_spaced(rank, 1))) {
    x.graph->refuse("axes is ", given, ", but must list each axis of ", numpy_shape(x), " once");
  }
  if (!x.has_rows()) return permute(x, order);
  if (order[0] != 0) x.graph->refuse("axes is ", given, ", but the rows must stay axis 0");
  order.erase(order.begin());
  for (Index& axis : order) --axis;
  return permute(x, order);
}

// Keeps these positions of an axis.
Var take(Var x, Index axis, Offsets positions) {
  const Dims dims = x.dims();
  if (positions.empty()) x.graph->refuse("it would take nothing from ", numpy_shape(x));
  const Index stride = strides_of(dims)[axis];
  for (Index& position : positions) {
    if (position < -dims[axis] || position >= dims[axis]) {
      x.graph->refuse("the index ", position, " is out of bounds for axis ",
                      axis + (x.has_rows() ? 1 : 0), " of ", numpy_shape(x));
    }
    position = (position < 0 ? position + dims[axis] : position) * stride;
  }
  std::vector<Offsets> axes = all_positions(dims);
  axes[axis] = std::move(positions);
  return gather_axes(x, axes);
}

Var take_listed(const OpArguments& op) {
  const Var x = op.inputs[0];
  return take(x, row_axis(x, op.attrs.integer("axis")), op.attrs.integers("indices"));
}

Var slice(const OpArguments& op) {
  const Var x = op.inputs[0];
  const Index axis = row_axis(x, op.attrs.integer("axis"));
  const Index extent = x.dims()[axis];
  const Index start = op.attrs.integer("start");
  const Index step = std::clamp(op.attrs.integer("step"), -extent, extent);
  Offsets positions = evenly_spaced(std::clamp<Index>(op.attrs.integer("count"), 0, extent), step);
  for (Index& position : positions) position += start;
  return take(x, axis, std::move(positions));
}

Var concatenate(const OpArguments& op) {
  const Var first = op.inputs[0];
  const Index axis = row_axis(first, op.attrs.integer("axis"));
  Dims dims = first.dims();
  dims[axis] = 0;
  std::vector<Var> parts;
  for (const Var& part : op.inputs) {
    Dims own = part.dims();
    if (own.size() == dims.size()) own[axis] = dims[axis] += own[axis];
    if (own != dims || part.has_rows() != first.has_rows()) {
      op.graph.refuse("the shapes ", numpy_shape(first), " and ", numpy_shape(part),
                      " must be equal on every axis but ", op.attrs.integer("axis"));
    }
    parts.push_back(as_row(part));
  }
  require_same_level(parts);
  // Side by side, the parts are joined along their first axis.
  std::vector<Index> order = evenly_spaced(std::ssize(dims), 1);
  std::swap(order[0], order[axis]);
  std::swap(dims[0], dims[axis]);
  for (Var& part : parts) part = as_row(permute(part, order));
  return permute(concat(parts).with_dims(dims), order);
}

}  // namespace

std::string numpy_shape(Var x) {
  Dims shape = x.dims();
  if (x.has_rows()) shape.insert(shape.begin(), -1);
  return shape_text(shape);
}

Index row_axis(Var x, Index axis) {
  const Index first = x.has_rows() ? 1 : 0;
  const Index rank = std::ssize(x.dims()) + first;
  if (axis < -rank || axis >= rank) {
    x.graph->refuse("axis ", axis, " is out of bounds for the shape ", numpy_shape(x));
  }
  const Index own = (axis < 0 ? axis + rank : axis) - first;
  if (own < 0) {
    x.graph->refuse("axis ", axis, " of ", numpy_shape(x),
                    " holds the rows, which only sequence layers such as layer.pooling work along");
  }
  return own;
}

void require_same_level(const std::vector<Var>& operands) {
  Var first;
  for (const Var& x : operands) {
    if (!first && x.has_rows()) first = x;
    if (!x.has_rows() || (x.level() == 0) == (first.level() == 0)) continue;
    x.graph->refuse("one operand is ", level_name(first.level()), " and another ",
                    level_name(x.level()), "; layer.expand repeats a row along a sequence");
  }
}

Var as_row(Var x) { return x.has_rows() ? x : as_matrix(x, product_of(x.dims())); }

Var as_matrix(Var x, Index width) {
  return x.width() == width ? x : recut(x, width).with_dims(x.dims());
}

Var permute(Var x, const std::vector<Index>& order) {
  const Dims dims = x.dims();
  if (!x.has_rows() && order == std::vector<Index>{1, 0}) {
    // A table of columns would be as large as the parameter.
    return transpose(as_matrix(x, dims[1]), dims[0]).with_dims({dims[1], dims[0]});
  }
  if (std::ranges::is_sorted(order)) return x;
  const std::vector<Offsets> own = all_positions(dims);
  std::vector<Offsets> axes;
  axes.reserve(order.size());
  for (const Index axis : order) axes.push_back(own[axis]);
  return gather_axes(x, axes);
}

Var broadcast_to(Var x, const Dims& dims) {
  Dims own = x.dims();
  if (product_of(own) == product_of(dims)) return x.with_dims(dims);
  std::ranges::reverse(own);
  own.resize(dims.size(), 1);
  std::ranges::reverse(own);
  std::vector<Offsets> axes = all_positions(own);
  for (std::size_t i = 0; i < dims.size(); ++i) {
    if (own[i] == 1) axes[i] = evenly_spaced(dims[i], 0);
  }
  return gather_axes(x, axes);
}

Dims common_dims(const std::vector<Var>& operands, Index kept) {
  require_same_level(operands);
  const auto is_number = [&](Var x) { return kept == 0 && product_of(x.dims()) == 1; };
  // Rows decide the rank, and among them those of several numbers.
  const auto authority = [&](Var x) {
    return std::tuple(x.has_rows(), x.has_rows() && !is_number(x), x.dims().size());
  };
  const Var leader = std::ranges::max(operands, {}, authority);
  const Index rank = std::ssize(leader.dims());
  Dims dims(rank - kept, 1);
  for (const Var& x : operands) {
    if (is_number(x)) continue;
    Dims own = x.dims();
    if (!x.has_rows() && std::ssize(own) == rank + 1 && own[0] == 1) own.erase(own.begin());
    const auto refuse = [&](const char* cure) {
      const Var other = x == leader ? operands[x == operands[0] ? 1 : 0] : leader;
      x.graph->refuse("the shapes ", numpy_shape(other), " and ", numpy_shape(x),
                      " cannot be broadcast together; ", cure);
    };
    if (std::ssize(own) > rank || (x.has_rows() && std::ssize(own) < rank)) {
      refuse("the rows would meet another axis, so add axes as in x[:, None]");
    }
    for (Index i = kept + 1; i <= std::ssize(own); ++i) {
      Index& extent = dims[rank - i];
      const Index mine = own[own.size() - i];
      if (mine != 1 && extent != 1 && mine != extent) refuse("extents must be equal, or 1");
      extent = std::max(extent, mine);
    }
  }
  return dims;
}

OpDefinitions axes_ops() {
  using enum AttributeSpec::Type;
  return {
      {"reshape", {1, {{"shape", kIntegers}}, reshape}},
      {"transpose", {1, {{"axes", kIntegers}}, transpose_axes}},
      {"take", {1, {{"axis", kInteger}, {"indices", kIntegers}}, take_listed}},
      {"slice",
       {1,
        {{"axis", kInteger}, {"start", kInteger}, {"step", kInteger}, {"count", kInteger}},
        slice}},
      {"concat", {OpDefinition::kAnyNumber, {{"axis", kInteger}}, concatenate}},
  };
}

}  // namespace sampan::ops
