#pragma once

#include <algorithm>
#include <vector>

#include "sampan/base/function_ref.h"
#include "sampan/ops/core/matmul.h"
#include "sampan/ops/image/convolver.h"

// A convolution's filters, laid out for the kernels.

namespace sampan::ops {

enum class FilterForm : char { kForward, kTransposed, kDepthwise };

inline Index kernel_volume(const Convolution& shape) {
  return volume(shape.window, &WindowAxis::size);
}

// The panels of all groups, in a row.
struct GroupPanels {
  GroupPanels(const Backend& backend, Index group_count, Index group_columns)
      : groups(group_count),
        columns(group_columns),
        per_group(all_panels(backend, columns).size()) {}

  Index count() const { return groups * per_group; }
  // One of `shares` nearly equal parts.
  Range share(Index number, Index shares) const {
    return {count() * number / shares, count() * (number + 1) / shares};
  }
  // Calls visit(group, its own panels) for the groups of a part.
  void visit(Range part, FunctionRef<void(Index, Range)> visit) const {
    for (Index group = part.begin / per_group; group * per_group < part.end; ++group) {
      const Index first = group * per_group;
      visit(group, {std::max<Index>(part.begin - first, 0), std::min(part.end - first, per_group)});
    }
  }

  Index groups;
  Index columns;
  Index per_group;
};

// The depth of a product is [source channels of a group][taps].
Array<Real> packed_filters(const Backend& backend, const Convolution& shape, Filters filters,
                           FilterForm form, const std::vector<Index>& taps);

}  // namespace sampan::ops
