#include "sampan/ops/detection/detection.h"

#include <algorithm>
#include <cmath>

#include "sampan/layers/rules/image_inputs.h"
#include "sampan/layers/rules/rules.h"
#include "sampan/ops/core/columns.h"
#include "sampan/ops/core/graph_io.h"
#include "sampan/ops/image/channels.h"

namespace sampan {
namespace {

std::vector<double> positive_numbers(const Layer& layer, std::string_view name) {
  std::vector<double> numbers = layer.attrs().reals(name);
  for (const double number : numbers) {
    if (number <= 0) layer.fail(name, " has the number ", number, ", but all must be above 0");
  }
  return numbers;
}

Var priorbox(Layer& layer) {
  refuse_inside_group(layer);
  const std::vector<double> sides = positive_numbers(layer, "min_size");
  const std::vector<double> spread = positive_numbers(layer, "variance");
  if (sides.size() != 1 || spread.size() != 4) layer.fail("it needs one min_size and 4 variances");
  const double side = sides[0];
  std::vector<ops::PriorShape> shapes{{side, side}};
  for (const double largest : positive_numbers(layer, "max_size")) {
    shapes.push_back({std::sqrt(side * largest), std::sqrt(side * largest)});
  }
  for (const double ratio : positive_numbers(layer, "aspect_ratio")) {
    shapes.push_back({side * std::sqrt(ratio), side / std::sqrt(ratio)});
    shapes.push_back({side / std::sqrt(ratio), side * std::sqrt(ratio)});
  }
  std::array<Real, 4> variances{};
  std::copy(spread.begin(), spread.end(), variances.begin());
  const std::vector<Index> picture = extents(layer, "picture", 3);
  return ops::prior_boxes(input_images(layer), {layer.dense("image"), {1, picture[1], picture[2]}},
                          std::move(shapes), variances);
}

// The maps with that role, channels last and side by side.
Var feature_maps(const Layer& layer, std::string_view role, std::string_view channels_name) {
  const std::vector<int> inputs = layer.positions(role);
  const std::vector<Index> channels = extents(layer, channels_name, std::ssize(inputs));
  std::vector<Var> maps;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const ops::Images map = input_channels(layer, inputs[i], channels[i]);
    if (map.rows.level() != 0) {
      layer.fail("it needs one image for each sample, but ", layer.input_spec(inputs[i]).title(),
                 " gives ", level_name(map.rows.level()));
    }
    maps.push_back(ops::to_channels_last(map.rows, channels[i]));
  }
  return ops::concat(maps);
}

ops::Predictions predictions(const Layer& layer) {
  refuse_inside_group(layer);
  const Index classes = extent(layer, "num_classes", 2);
  const Index background = extent(layer, "background_id", 0);
  if (background >= classes) {
    layer.fail("background_id is ", background, ", but there are ", classes, " classes");
  }
  return {feature_maps(layer, "input_loc", "loc_channels"),
          feature_maps(layer, "input_conf", "conf_channels"),
          ops::stop_gradient(layer.dense("priorbox")), classes, background};
}

Var multibox_loss(Layer& layer) {
  layer.sequence(layer.position("label"));
  const ops::Matching matching{
      layer.real("overlap_threshold"), layer.real("neg_overlap"),
      static_cast<Index>(std::clamp(layer.attrs().real("neg_pos_ratio"), 0.0, 0x1p31))};
  return layer.cost(
      ops::multibox_loss(predictions(layer), ops::stop_gradient(layer.dense("label")), matching));
}

Var detection_output(Layer& layer) {
  return ops::detect(predictions(layer),
                     {layer.real("confidence_threshold"), layer.real("nms_threshold"),
                      extent(layer, "nms_top_k"), extent(layer, "keep_top_k")});
}

}  // namespace

Rules detection_rules() {
  return {
      {"priorbox", priorbox},
      {"multibox_loss", multibox_loss},
      {"detection_output", detection_output},
  };
}

}  // namespace sampan
