#include "sampan/layers/rules/image_inputs.h"

namespace sampan {
namespace {

Index checked(const Layer& layer, std::string_view name, Index number, Index lowest,
              Index highest) {
  if (number < lowest || number > highest) {
    layer.fail(name, " is ", number, ", but must be from ", lowest, " to ", highest);
  }
  return number;
}

}  // namespace

Index extent(const Layer& layer, std::string_view name, Index lowest, Index highest) {
  return checked(layer, name, layer.attrs().integer(name), lowest, highest);
}

std::vector<Index> extents(const Layer& layer, std::string_view name, Index count, Index lowest) {
  std::vector<Index> numbers = layer.attrs().integers(name);
  if (std::ssize(numbers) != count) {
    layer.fail(name, " has ", numbers.size(), " entries, but must have ", count);
  }
  for (const Index number : numbers) checked(layer, name, number, lowest, kLargestExtent);
  return numbers;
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
