#include "sampan/ops/image/sliding.h"

#include <string>

#include "sampan/base/error.h"

namespace sampan::ops {
namespace {

std::array<Index, 3> axes_of(ImageSize size) { return {size.depth, size.height, size.width}; }

Index numbers_in(Index channels, ImageSize size) {
  return checked_product(checked_product(channels, size.depth),
                         checked_product(size.height, size.width));
}

std::string show(ImageSize size) {
  return text(size.depth > 1 ? text(size.depth, " x ") : "", size.height, " x ", size.width);
}

}  // namespace

ImageSize Sliding::extent(const Call& call, int input) const {
  const Value& x = call.in(input);
  const bool varies = call.context->graph->type(call.node->inputs[input]).width == kVaries;
  const ImageSize size = varies && x.image.height > 0 ? x.image : declared;
  if (x.width == numbers_in(channels, size)) return size;
  throw DataError(text(call.title(), " needs ", channels, " channels of ", show(size), " from ",
                       call.source(input), ", but got rows of ", x.width, " numbers"));
}

ImageSize Sliding::slide(ImageSize input) const {
  std::array<Index, 3> extent = axes_of(input);
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& axis = window[i];
    const Index margin = (2 * axis.padding) - axis.span();
    if (edge == Edge::kTransposed) {
      extent[i] = checked_product(extent[i] - 1, axis.stride) - margin;
    } else {
      const Index room = extent[i] + margin + (edge == Edge::kCeiling ? axis.stride - 1 : 0);
      extent[i] = room < 0 ? 0 : (room / axis.stride) + 1;
    }
  }
  return {extent[0], extent[1], extent[2]};
}

ImageSize Sliding::slide(const Call& call, int input) const {
  const ImageSize size = extent(call, input);
  const ImageSize result = slide(size);
  if (std::min({result.depth, result.height, result.width}) > 0) return result;
  throw DataError(text(call.title(), " has a window of ",
                       show({window[0].span(), window[1].span(), window[2].span()}),
                       " with padding ",
                       show({window[0].padding, window[1].padding, window[2].padding}),
                       ", which leaves nothing of the ", show(size), " images from ",
                       call.source(input), "; give it larger images"));
}

Window Sliding::placed(ImageSize input) const {
  const std::array<Index, 3> before = axes_of(input);
  const std::array<Index, 3> after = axes_of(slide(input));
  Window result = window;
  for (int i = 0; i < 3; ++i) {
    result[i].input_size = edge == Edge::kTransposed ? after[i] : before[i];
    result[i].output_size = edge == Edge::kTransposed ? before[i] : after[i];
  }
  return result;
}

Type Sliding::result_type(Var x, Index result_channels) const {
  return rows_like(x,
                   x.width() == kVaries ? kVaries : numbers_in(result_channels, slide(declared)));
}

Value images_like(const Value& like, Index channels, ImageSize extent) {
  Value result = like.dense_like();
  result.width = numbers_in(channels, extent);
  result.image = extent;
  return result;
}

}  // namespace sampan::ops
