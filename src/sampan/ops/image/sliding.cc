#include "sampan/ops/image/sliding.h"

#include <string>

#include "sampan/base/error.h"

namespace sampan::ops {
namespace {

Index numbers_in(Index channels, Extent size) {
  return product_of({channels, size[0], size[1], size[2]});
}

}  // namespace

std::string extent_text(Extent size) {
  return text(size[0] > 1 ? text(size[0], " x ") : "", size[1], " x ", size[2]);
}

Extent Sliding::extent(const Call& call, int input) const {
  const Value& x = call.in(input);
  const bool varies = call.context->graph->type(call.node->inputs[input]).width == kVaries;
  const Extent size =
      varies && !x.dims.empty() ? Extent{x.dims[1], x.dims[2], x.dims[3]} : declared;
  if (x.width == numbers_in(channels, size)) return size;
  throw DataError(text(call.title(), " needs ", channels, " channels of ", extent_text(size),
                       " from ", call.source(input), ", but got rows of ", x.width, " numbers"));
}

Extent Sliding::slide(Extent input) const {
  Extent extent = input;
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
  return extent;
}

Extent Sliding::slide(const Call& call, int input) const {
  const Extent size = extent(call, input);
  const Extent result = slide(size);
  if (std::ranges::min(result) > 0) return result;
  throw DataError(text(call.title(), " has a window of ",
                       extent_text({window[0].span(), window[1].span(), window[2].span()}),
                       " with padding ",
                       extent_text({window[0].padding, window[1].padding, window[2].padding}),
                       ", which leaves nothing of the ", extent_text(size), " images from ",
                       call.source(input), "; give it larger images"));
}

Window Sliding::placed(Extent input) const {
  const Extent after = slide(input);
  Window result = window;
  for (int i = 0; i < 3; ++i) {
    result[i].input_size = edge == Edge::kTransposed ? after[i] : input[i];
    result[i].output_size = edge == Edge::kTransposed ? input[i] : after[i];
  }
  return result;
}

Type Sliding::result_type(Var x, Index result_channels) const {
  return rows_like(x,
                   x.width() == kVaries ? kVaries : numbers_in(result_channels, slide(declared)));
}

OpAttributes with_window(OpAttributes attributes, const Window& window) {
  const auto each = [&](Index WindowAxis::* field) {
    return std::vector{window[0].*field, window[1].*field, window[2].*field};
  };
  attributes.insert({{"kernel_size", each(&WindowAxis::kernel_size)},
                     {"stride", each(&WindowAxis::stride)},
                     {"padding", each(&WindowAxis::padding)},
                     {"dilation", each(&WindowAxis::dilation)},
                     {"input_size", each(&WindowAxis::input_size)},
                     {"output_size", each(&WindowAxis::output_size)}});
  return attributes;
}

Value images_like(const Value& like, Index channels, Extent extent) {
  Value result = like.dense_like();
  result.width = numbers_in(channels, extent);
  result.dims = {channels, extent[0], extent[1], extent[2]};
  return result;
}

}  // namespace sampan::ops
