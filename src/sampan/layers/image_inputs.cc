#include "sampan/layers/image_inputs.h"

#include <limits>

namespace sampan {

std::vector<Index> extents(const Layer& layer, std::string_view name, Index count, Index lowest) {
  constexpr Index kLargest = std::numeric_limits<std::int32_t>::max();
  std::vector<Index> numbers = layer.attrs().integers(name);
  if (std::ssize(numbers) != count) {
    layer.fail(name, " has ", numbers.size(), " numbers, but must have ", count);
  }
  for (const Index number : numbers) {
    if (number < lowest || number > kLargest) {
      layer.fail(name, " has the number ", number, ", but accepts ", lowest, " to ", kLargest);
    }
  }
  return numbers;
}

Index extent(const Layer& layer, std::string_view name, Index lowest) {
  return extents(layer, name, 1, lowest)[0];
}

ops::Images input_images(const Layer& layer) {
  const std::vector<Index> image = extents(layer, "image", 3);
  return {layer.dense(), {extent(layer, "channels"), image[1], image[2]}};
}

ops::Images input_channels(const Layer& layer, int input, Index channels) {
  const LayerSpec& spec = layer.input_spec(input);
  if (spec.size < channels || spec.size % channels != 0) {
    layer.fail(spec.title(), " has size ", spec.size, ", which is not ", channels, " channels");
  }
  return {layer.dense(input), {channels, 1, spec.size / channels}};
}

void refuse_inside_group(const Layer& layer) {
  if (layer.any().domain() != kBatch) {
    layer.fail("it works on a whole batch of images, so it must be outside any recurrent group");
  }
}

}  // namespace sampan
