// The layers that work on channels-last images: convolution, pooling and batch norm.

#include "sampan/ops/image/convolution.h"

#include "sampan/layers/rules/image_inputs.h"
#include "sampan/layers/rules/rules.h"
#include "sampan/ops/core/axes.h"
#include "sampan/ops/core/columns.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/image/batch_norm.h"
#include "sampan/ops/image/channels.h"
#include "sampan/ops/image/pooling.h"

namespace sampan {
namespace {

using Edge = ops::Sliding::Edge;

constexpr Index kTallestPyramid = 15;

ops::Sliding incoming_images(const Layer& layer) {
  const std::vector<Index> image = extents(layer, "image", 3);
  return {.channels = extent(layer, "channels"), .declared = {image[0], image[1], image[2]}};
}

ops::Sliding sliding_window(const Layer& layer, Edge edge) {
  ops::Sliding sliding = incoming_images(layer);
  sliding.edge = edge;
  const std::vector<Index> size = extents(layer, "filter", 3);
  const std::vector<Index> stride = extents(layer, "stride", 3);
  const std::vector<Index> padding = extents(layer, "padding", 3, 0);
  const std::vector<Index> dilation = extents(layer, "dilation", 3);
  for (int i = 0; i < 3; ++i) sliding.window[i] = {size[i], stride[i], padding[i], dilation[i]};
  checked_product(size[0] * size[1], size[2]);
  const ops::Extent result = sliding.slide(sliding.declared);
  for (const int i : {0, 1, 2}) {
    if (result[i] > 0) continue;
    layer.fail("a window of ", std::array{"depth ", "height ", "width "}[i],
               sliding.window[i].span(), " with padding ", padding[i], " leaves nothing of ",
               layer.input_spec(0).title(), ", whose images are ",
               ops::extent_text(sliding.declared));
  }
  return sliding;
}

// Channels first again, with the axes that the layer's input declares.
Var as_images(const Layer& layer, Var y, const ops::Sliding& sliding, Index channels) {
  const Var images = ops::to_channels_first(y, channels);
  if (images.width() == kVaries) return images;
  const auto [depth, height, width] = sliding.slide(sliding.declared);
  if (layer.spec().type.ends_with("3d")) return images.with_dims({channels, depth, height, width});
  return images.with_dims({channels, depth * height, width});
}

Var convolution(Layer& layer) {
  const bool transposed = layer.attrs().flag("trans");
  const ops::Sliding sliding = sliding_window(layer, transposed ? Edge::kTransposed : Edge::kFloor);
  const Index channels = sliding.channels;
  const Index count = extent(layer, "num_filters");
  const Index groups = extent(layer, "groups");
  if (channels % groups != 0 || count % groups != 0) {
    layer.fail("groups is ", groups, ", but must divide both ", channels, " and ", count);
  }
  const Index kernel_size = volume(sliding.window, &WindowAxis::kernel_size);
  const Index weights = checked_product(count * (channels / groups), kernel_size);
  Var filters = layer.has("filter") ? layer.dense("filter") : layer.weight(0, 1, weights);
  if (transposed && layer.spec().type == "img_conv3d") {
    // It stores [count][kernel size][channels / groups].
    const Dims stored{groups, count / groups, kernel_size, channels / groups};
    filters = ops::permute(filters.with_dims(stored), {0, 3, 1, 2});
  }
  const Var bias = layer.attrs().flag("shared_biases") ? layer.bias(count) : Var();
  const Var x = ops::to_channels_last(layer.dense(), channels);
  return as_images(layer, ops::convolution(x, filters, bias, sliding, count, groups), sliding,
                   count);
}

Pool pool_of(const Layer& layer) {
  const std::string& name = layer.attrs().string("pool_type");
  if (name == "max") return layer.spec().type == "img_pool3d" ? Pool::kFirstMax : Pool::kMax;
  if (name == "first_max") return Pool::kFirstMax;
  if (name != "average") layer.fail("pool_type is '", name, "', but must be max or average");
  return layer.attrs().flag("exclude_mode", true) ? Pool::kAverage : Pool::kPaddedAverage;
}

Var img_pool(Layer& layer) {
  const ops::Sliding sliding =
      sliding_window(layer, layer.attrs().flag("ceil_mode", true) ? Edge::kCeiling : Edge::kFloor);
  const Var x = ops::to_channels_last(layer.dense(), sliding.channels);
  return as_images(layer, ops::pool_images(x, sliding, pool_of(layer)), sliding, sliding.channels);
}

Var spp(Layer& layer) {
  const ops::Sliding images = incoming_images(layer);
  const Index height = extent(layer, "pyramid_height", 1, kTallestPyramid);
  const Var x = ops::to_channels_last(layer.dense(), images.channels);
  std::vector<Var> levels;
  levels.reserve(height);
  for (Index level = 0; level < height; ++level) {
    levels.push_back(ops::to_channels_first(
        ops::pool_into_bins(x, images, pool_of(layer), Index{1} << level), images.channels));
  }
  const Var y = ops::concat(levels);
  return y.with_dims({y.width()});
}

Var batch_norm(Layer& layer) {
  const Index channels = extent(layer, "num_channels");
  const Var scale = layer.weight(0, 1, channels);
  ops::Moments moments{layer.weight(1, 1, channels), layer.weight(2, 1, channels)};
  const Var x = ops::to_channels_last(layer.dense(), channels);
  const bool measures = layer.training() || !layer.attrs().flag("use_global_stats", true);
  const std::vector<std::string>& names = layer.spec().weights;
  const bool frozen = layer.attrs().flag("frozen") || layer.lowering().is_frozen(names[1]) ||
                      layer.lowering().is_frozen(names[2]);
  if (measures && !frozen) {
    const Real fraction = layer.real("moving_average_fraction", 0.9);
    moments = ops::batch_moments(x, channels, {names[1], names[2], fraction});
  }
  const Real epsilon = layer.real("epsilon", 1e-5);
  return ops::to_channels_first(ops::normalize(x, moments, scale, layer.bias(channels), epsilon),
                                channels)
      .shaped_like(layer.dense());
}

}  // namespace

Var with_channel_bias(Layer& layer, Var x) {
  if (!layer.attrs().has("bias_channels") || layer.spec().bias.empty()) return x;
  const Index channels = extent(layer, "bias_channels");
  return ops::for_each_pixel(x, channels,
                             [&](Var pixels) { return pixels + layer.bias(channels); });
}

Rules convolution_rules() {
  return {
      {"img_conv", convolution},
      {"img_conv3d", convolution},
      {"conv_projection", convolution},
      {"conv_operator", convolution},
      {"img_pool", img_pool},
      {"img_pool3d", img_pool},
      {"spp", spp},
      {"batch_norm", batch_norm},
  };
}

}  // namespace sampan
