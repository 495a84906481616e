#include "sampan/backend/cpu/convolution/packed_filters.h"

#include "sampan/backend/pack_cache.h"
#include "sampan/base/thread_pool.h"

namespace sampan::cpu {
namespace {

// Turns [matrices][columns][kernel size] into [matrices][the chosen elements][columns].
Array<Real> pick_elements(const Real* weights, Index matrices, Index columns, Index all,
                          const std::vector<Index>& elements) {
  const Index size = std::ssize(elements) * columns;
  Array<Real> picked(matrices * size);
  parallel_ranges(matrices, 4 * size, [&](Range part) {
    Real* to = picked.data() + (part.begin * size);
    for (Index matrix = part.begin; matrix < part.end; ++matrix) {
      for (const Index element : elements) {
        const Real* from = weights + (matrix * columns * all) + element;
        for (Index c = 0; c < columns; ++c) *to++ = from[c * all];
      }
    }
  });
  return picked;
}

// Packs one matrix like `view` for each group, which follow each other.
Array<Real> pack_groups(const CpuBackend& backend, Index groups, const WeightView& view) {
  const MatmulMicrokernels& kernels = *backend.micro.matmul;
  const Index size = kernels.packed_size(view.inner, view.columns);
  const GroupPanels panels(backend, groups, view.columns);
  Array<Real> packed(checked_product(groups, size));
  parallel_ranges(panels.count(), 2 * view.inner * kernels.panel_width, [&](Range part) {
    panels.visit(part, [&](Index group, Range own) {
      kernels.pack({view.data + (group * view.inner * view.columns), view.stride()},
                   view.transposed, view.inner, view.columns, own, packed.data() + (group * size));
    });
  });
  return packed;
}

}  // namespace

Array<Real> packed_filters(const CpuBackend& backend, const ConvolutionShape& shape,
                           Filters filters, FilterForm form, const std::vector<Index>& elements) {
  const Index all = kernel_volume(shape);
  const Index channels = shape.channels / shape.groups;
  const Index count = shape.filters / shape.groups;
  const auto make = [&] {
    if (form == FilterForm::kDepthwise)
      return pick_elements(filters.weights, 1, shape.groups, all, elements);
    if (form == FilterForm::kForward) {
      return pack_groups(backend, shape.groups, {filters.weights, channels * all, count, true});
    }
    WeightView view{filters.weights, count * std::ssize(elements), channels};
    if (all == 1) return pack_groups(backend, shape.groups, view);
    const Array<Real> picked =
        pick_elements(filters.weights, shape.filters, channels, all, elements);
    view.data = picked.data();
    return pack_groups(backend, shape.groups, view);
  };
  std::vector<Index> recipe{PackCache::kConvolution, static_cast<Index>(form), shape.groups,
                            channels, count};
  recipe.insert(recipe.end(), elements.begin(), elements.end());
  return PackCache::get(filters.cache, backend, std::move(recipe), make);
}

}  // namespace sampan::cpu
