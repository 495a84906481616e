// The image layers that neither convolve nor pool sliding windows.

#include <numeric>

#include "sampan/layers/rules/image_inputs.h"
#include "sampan/layers/rules/rules.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/graph_io.h"
#include "sampan/ops/core/reductions.h"
#include "sampan/ops/core/shapes.h"
#include "sampan/ops/detection/roi_pool.h"
#include "sampan/ops/image/channels.h"
#include "sampan/ops/image/pixels.h"
#include "sampan/ops/image/rearrange.h"
#include "sampan/ops/sequence/selection.h"

namespace sampan {
namespace {

Var img_cmrnorm(Layer& layer) {
  const Index span = extent(layer, "size");
  return ops::response_norm(input_images(layer), span,
                            layer.real("scale") / static_cast<Real>(span), layer.real("power"));
}

Var cross_channel_norm(Layer& layer) {
  const auto [x, image] = input_images(layer);
  const Var y = ops::for_each_pixel(x, image.channels, [&](Var pixels) {
    const Var squares = ops::row_sums(ops::activate(pixels, Activation::kSquare));
    const Var lengths = ops::activate(ops::affine(squares, 1, 1e-6), Activation::kSqrt);
    return pixels / lengths * layer.weight(0, 1, image.channels);
  });
  return y.width() == image.size() ? y.with_dims({image.channels, image.height, image.width}) : y;
}

Var maxout(Layer& layer) {
  const ops::Images images = input_images(layer);
  const Index groups = extent(layer, "groups");
  if (images.declared.channels % groups != 0) {
    layer.fail("groups is ", groups, ", but must divide the ", images.declared.channels,
               " channels");
  }
  return ops::maxout(images, groups);
}

Var bilinear_interp(Layer& layer) {
  return ops::resize_bilinear(input_images(layer), extent(layer, "out_size_y"),
                              extent(layer, "out_size_x"));
}

Var pad(Layer& layer) {
  const std::vector<Index> channels = extents(layer, "pad_c", 2, 0);
  const std::vector<Index> rows = extents(layer, "pad_h", 2, 0);
  const std::vector<Index> columns = extents(layer, "pad_w", 2, 0);
  return ops::pad_images(input_images(layer), {channels[0], rows[0], columns[0]},
                         {channels[1], rows[1], columns[1]});
}

// `count` rows from `first` on, or as many as the reference has.
Var crop_batch(Var x, Var reference, Index first, Index count) {
  const auto choose = [first, count](const Call& call) {
    const Index taken = call.has(1) ? call.in(1).rows : count;
    if (first + taken > call.in(0).rows) {
      throw DataError(text(call.title(), " takes ", taken, " images from image ", first,
                           " on, but the batch has ", call.in(0).rows));
    }
    Selection selection{Structure::flat(taken), Array<Index>(taken)};
    std::iota(selection.index.begin(), selection.index.end(), first);
    return selection;
  };
  return ops::select_rows(x, {reference}, restructured(x, 0, x.width()),
                          {.choose = choose, .changes_samples = true});
}

Var crop(Layer& layer) {
  const Index axis = extent(layer, "axis", 0);
  if (axis > 3) layer.fail("axis is ", axis, ", but must be from 0 to 3");
  const std::vector<Index> offset = extents(layer, "offset", 4, 0);
  const std::vector<Index> shape = extents(layer, "shape", 4, 0);
  ops::Images target{{}, {shape[1], shape[2], shape[3]}};
  if (target.declared.size() == 0) layer.fail("its shape is empty");
  if (layer.input_count() > 1) {
    const std::vector<Index> reference = extents(layer, "reference", 3);
    target = {ops::stop_gradient(layer.dense(1)), {reference[0], reference[1], reference[2]}};
  }
  const Var cut = ops::crop_images(input_images(layer), static_cast<int>(axis) - 1,
                                   {offset[1], offset[2], offset[3]}, target);
  if (axis > 0) return cut;
  refuse_inside_group(layer);
  return crop_batch(cut, target.rows, offset[0], shape[0]);
}

Var switch_order(Layer& layer) {
  const ops::Images images = input_images(layer);
  const Index axis = extent(layer, "reshape_axis");
  if (axis > 3) layer.fail("reshape_axis is ", axis, ", but must be 1, 2 or 3");
  const Var moved = ops::to_channels_last(images.rows, images.declared.channels);
  if (axis == 1) return moved;
  if (axis == 3) return ops::recut(moved, images.declared.channels);
  if (moved.width() == kVaries) {
    layer.fail(
        "with reshape_axis=2 its size is fixed by the images' width, which this batch "
        "brings. Give the data layer a height and a width, or feed flat rows");
  }
  return ops::recut(moved, images.declared.width * images.declared.channels);
}

Var block_expand(Layer& layer) {
  const ops::Images images = input_images(layer);
  if (images.rows.level() > 1) {
    layer.fail(layer.input_spec(0).title(), " is ", level_name(2),
               ", whose patches would be a third level");
  }
  const std::vector<Index> block = extents(layer, "filter", 3);
  const std::vector<Index> stride = extents(layer, "stride", 3);
  const std::vector<Index> padding = extents(layer, "padding", 3, 0);
  return ops::image_patches(images, {block[1], stride[1], padding[1]},
                            {block[2], stride[2], padding[2]});
}

Var scale_sub_region(Layer& layer) {
  return ops::scale_region(input_images(layer), ops::stop_gradient(layer.dense("indices")),
                           layer.real("value"));
}

Var slice_projection(Layer& layer) {
  const Index channels = extent(layer, "channels");
  const std::vector<Index> bounds = layer.attrs().integers("slices");
  std::vector<Range> runs;
  for (std::size_t i = 0; i + 1 < bounds.size(); i += 2) {
    runs.push_back({bounds[i], bounds[i + 1]});
    if (bounds[i] < 0 || runs.back().empty() || bounds[i + 1] > channels) {
      layer.fail("the slice (", bounds[i], ", ", bounds[i + 1], ") is empty, or not in its ",
                 channels, " channels");
    }
  }
  if (runs.empty()) layer.fail("it has no slices");
  const Var y = ops::slice_channels(input_channels(layer, 0, channels), std::move(runs));
  Dims dims = layer.any().dims();
  if (dims.empty() || dims[0] != channels || y.width() == kVaries) return y.with_dims({y.width()});
  dims[0] = y.dims()[0];
  return y.with_dims(dims);
}

Var roi_pool(Layer& layer) {
  refuse_inside_group(layer);
  return ops::roi_pool(input_images(layer), ops::stop_gradient(layer.dense("rois")),
                       extent(layer, "pooled_height"), extent(layer, "pooled_width"),
                       layer.real("spatial_scale"));
}

}  // namespace

Rules image_function_rules() {
  return {
      {"img_cmrnorm", img_cmrnorm},
      {"cross_channel_norm", cross_channel_norm},
      {"maxout", maxout},
      {"bilinear_interp", bilinear_interp},
      {"pad", pad},
      {"crop", crop},
      {"rotate", [](Layer& layer) { return ops::rotate_images(input_images(layer)); }},
      {"switch_order", switch_order},
      {"block_expand", block_expand},
      {"scale_sub_region", scale_sub_region},
      {"slice_projection", slice_projection},
      {"roi_pool", roi_pool},
  };
}

}  // namespace sampan
