#pragma once

#include <algorithm>
#include <vector>

#include "sampan/backend/convolution.h"
#include "sampan/backend/cpu/backends.h"
#include "sampan/base/function_ref.h"

// A convolution's filters, laid out for the kernels.

namespace sampan::cpu {

enum class FilterForm : char { kForward, kTransposed, kDepthwise };

inline Index kernel_volume(const ConvolutionShape& shape) {
  return volume(shape.window, &WindowAxis::kernel_size);
}

// The panels of all groups, in a row.
struct GroupPanels {
  GroupPanels(const CpuBackend& backend, Index group_count, Index group_columns)
      : groups(group_count),
        columns(group_columns),
        per_group(backend.micro.matmul->panels(columns).size()) {}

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

// K of the matmul is [source channels of a group][kernel size].
Array<Real> packed_filters(const CpuBackend& backend, const ConvolutionShape& shape,
                           Filters filters, FilterForm form, const std::vector<Index>& elements);

}  // namespace sampan::cpu
