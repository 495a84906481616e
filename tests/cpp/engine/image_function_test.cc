// Image functions, detection and CTC on batches of changing size, so that the sanitizers see them.

#include <doctest/doctest.h>

#include <cmath>

#include "sampan/ops/structured/ctc_search.h"
#include "sampan/runtime/network.h"
#include "sketch.h"

namespace sampan::test {
namespace {

constexpr Index kChannels = 4;
constexpr Index kHeight = 3;

Value numbers(StructurePtr structure, Index width, const std::vector<Real>& row = {}) {
  Value value = Value::dense(std::move(structure), width);
  value.allocate();
  for (Index i = 0; i < value.size(); ++i) {
    value.reals[i] = row.empty() ? std::sin(static_cast<Real>(i * i % 1009)) : row[i % width];
  }
  return value;
}

// Sample i has i % 3 rows.
StructurePtr short_sequences(Index samples) {
  std::vector<Index> starts{0};
  for (Index i = 0; i < samples; ++i) starts.push_back(starts.back() + (i % 3));
  return Structure::sequences(std::move(starts));
}

Batch image_batch(Index samples, Index width) {
  const StructurePtr flat = Structure::flat(samples);
  Value images = numbers(flat, kChannels * kHeight * width);
  images.dims = {images.width / (kHeight * width), 1, kHeight, width};
  Value labels = Value::id_column(short_sequences(samples));
  labels.ids = Array<Index>::filled(labels.rows, 1);
  return {{"data", images},
          {"labels", labels},
          {"mask", numbers(flat, 6, {2, kChannels, 1, kHeight, 1, static_cast<Real>(width)})},
          {"regions", numbers(flat, 5, {0, -2, 1, 8, 9})},
          {"boxes", numbers(short_sequences(samples), 6, {1, 0.25, 0, 0.75, 1, 0})}};
}

class ImageSketch : public Sketch {
 public:
  ImageSketch() {
    for (const char* name : {"data", "labels", "mask", "regions", "boxes"}) add(name, "data", {});
    add("x", "scale_shift", {"data"}, "", text(R"("weights":[")", parameter("w", 1, 1), R"("])"),
        kChannels * kHeight * kHeight);
  }

  std::string on_images(const std::string& type, const std::string& attrs,
                        const Names& inputs = {"x"}, const std::string& fields = "") {
    return add(type, type, inputs, R"("channels":4,"image":[1,3,3],)" + attrs, fields);
  }

  void sum_of_squares(const std::string& y) {
    add("cost", "sum_cost", {add("squares", "addto", {y}, "", R"("act":"square")")}, "", "", 1);
  }
};

void check_training_steps(const Sketch& sketch) {
  const Network network(sketch.description());
  ParameterSet parameters(1);
  for (const ParameterSpec& spec : network.description().parameters) parameters.declare(spec);
  for (const auto& [samples, width] : {std::pair<Index, Index>{4, 5}, {3, 37}, {0, 2}, {2, 1}}) {
    INFO(samples, " images of width ", width);
    const Batch batch = image_batch(samples, width);
    Run run = network.forward({Mode::kTrain, {"cost"}, false, true, false, {"cost"}}, batch,
                              parameters, {});
    CHECK(std::isfinite(largest_magnitude(*run.outputs()[0].value)));
    run.backward([&](const std::string& /*name*/, const Value& gradient) {
      CHECK(std::isfinite(largest_magnitude(gradient)));
    });
  }
}

TEST_CASE("image functions take images of any width") {
  for (const auto& [type, attrs] : std::vector<std::pair<std::string, std::string>>{
           {"img_cmrnorm", R"("size":5,"scale":1,"power":0.75)"},
           {"maxout", R"("groups":2)"},
           {"bilinear_interp", R"("out_size_x":7,"out_size_y":2)"},
           {"pad", R"("pad_c":[1,2],"pad_h":[2,1],"pad_w":[0,3])"},
           {"crop", R"("axis":1,"offset":[0,2,1,0],"shape":[0,2,2,1])"},
           {"rotate", R"("height":3)"},
           {"switch_order", R"("reshape_axis":3)"},
           {"block_expand", R"("filter":[1,4,3],"stride":[1,2,4],"padding":[0,5,2])"},
           {"slice_projection", R"("slices":[0,1,3,4])"}}) {
    INFO(type);
    ImageSketch sketch;
    sketch.sum_of_squares(sketch.on_images(type, attrs));
    check_training_steps(sketch);
  }
}

TEST_CASE("regions may reach beyond their image") {
  ImageSketch sketch;
  sketch.sum_of_squares(
      sketch.on_images("roi_pool", R"("pooled_height":2,"pooled_width":3,"spatial_scale":0.5)",
                       {"x", "regions"}, R"("roles":["input","rois"])"));
  check_training_steps(sketch);
}

TEST_CASE("masked columns become frames for CTC, which may be too few") {
  ImageSketch sketch;
  std::string x = sketch.on_images("scale_sub_region", R"("value":0)", {"x", "mask"},
                                   R"("roles":["input","indices"])");
  x = sketch.on_images("block_expand", R"("filter":[1,3,1],"stride":[1,1,1],"padding":[0,0,0])",
                       {x});
  sketch.add("cost", "warp_ctc", {x, "labels"}, R"("blank":11)", R"("roles":["input","label"])");
  check_training_steps(sketch);
}

TEST_CASE("a detector trains on images with and without boxes") {
  ImageSketch sketch;
  sketch.on_images("priorbox", R"("picture":[1,3,3],"min_size":[2],"variance":[1,1,1,1])",
                   {"x", "x"}, R"("roles":["input","image"])");
  sketch.add("cost", "multibox_loss", {"x", "x", "priorbox", "boxes"},
             R"("num_classes":4,"background_id":0,"loc_channels":[4],"conf_channels":[4],)"
             R"("overlap_threshold":0.5,"neg_overlap":0.5,"neg_pos_ratio":3)",
             R"("roles":["input_loc","input_conf","priorbox","label"])", 1);
  check_training_steps(sketch);
}

TEST_CASE("the transcripts of a full prefix search have a total probability of 1") {
  const std::vector<Real> frames(5 * 4, 0.25);
  const std::vector<ops::Transcript> found =
      ops::search_prefixes(frames.data(), 5, 4, {.blank = 2, .beam_size = 400, .results = 400});
  double total = 0;
  for (const ops::Transcript& transcript : found) total += std::exp(transcript.score);
  CHECK(total == doctest::Approx(1));
}

}  // namespace
}  // namespace sampan::test
