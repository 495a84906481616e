#include "sampan/ops/image/packed_filters.h"

#include "sampan/backend/matmul.h"
#include "sampan/base/thread_pool.h"

namespace sampan::ops {
namespace {

// Turns [matrices][columns][all taps] into [matrices][the chosen taps][columns].
Array<Real> pick_taps(const Real* weights, Index matrices, Index columns, Index all,
                      const std::vector<Index>& taps) {
  const Index size = std::ssize(taps) * columns;
  Array<Real> picked(matrices * size);
  parallel_ranges(matrices, 4 * size, [&](Range part) {
    Real* to = picked.data() + (part.begin * size);
    for (Index matrix = part.begin; matrix < part.end; ++matrix) {
      for (const Index tap : taps) {
        const Real* from = weights + (matrix * columns * all) + tap;
        for (Index c = 0; c < columns; ++c) *to++ = from[c * all];
      }
    }
  });
  return picked;
}

// Packs one matrix like `view` for each group, which follow each other.
Array<Real> pack_groups(const Backend& backend, Index groups, const WeightView& view) {
  const MatmulKernels& kernels = *backend.matmul;
  const Index size = kernels.packed_size(view.inner, view.columns);
  const GroupPanels panels(backend, groups, view.columns);
  Array<Real> packed(checked_product(groups, size));
  const Index stride = view.transposed ? view.inner : view.columns;
  parallel_ranges(panels.count(), 2 * view.inner * kernels.panel_width, [&](Range part) {
    panels.visit(part, [&](Index group, Range own) {
      kernels.pack({view.data + (group * view.inner * view.columns), stride}, view.transposed,
                   view.inner, view.columns, own, packed.data() + (group * size));
    });
  });
  return packed;
}

}  // namespace

Array<Real> packed_filters(const Backend& backend, const Convolution& shape, Filters filters,
                           FilterForm form, const std::vector<Index>& taps) {
  const Index all = kernel_volume(shape);
  const Index channels = shape.channels / shape.groups;
  const Index count = shape.filters / shape.groups;
  const auto make = [&] {
    if (form == FilterForm::kDepthwise)
      return pick_taps(filters.weights, 1, shape.groups, all, taps);
    if (form == FilterForm::kForward) {
      return pack_groups(backend, shape.groups, {filters.weights, channels * all, count, true});
    }
    WeightView view{filters.weights, count * std::ssize(taps), channels};
    if (all == 1) return pack_groups(backend, shape.groups, view);
    const Array<Real> picked = pick_taps(filters.weights, shape.filters, channels, all, taps);
    view.data = picked.data();
    return pack_groups(backend, shape.groups, view);
  };
  if (filters.cache == nullptr) return make();
  std::vector<Index> recipe = taps;
  recipe.insert(recipe.end(), {static_cast<Index>(form), shape.groups, channels, count});
  return filters.cache->get(backend, std::move(recipe), make);
}

}  // namespace sampan::ops
