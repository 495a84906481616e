#pragma once

#include <array>
#include <vector>

#include "sampan/ops/image/image_function.h"

// The ops of a single-shot detector. ops/detection/box.h gives the layouts of their rows.

namespace sampan::ops {

// In pixels of the picture.
struct PriorShape {
  double width = 0;
  double height = 0;
};

// One row, with a box of each shape around each pixel of `cells`. Only the inputs' shapes are read.
Var prior_boxes(const Images& cells, const Images& picture, std::vector<PriorShape> shapes,
                const std::array<Real, 4>& variances);

// For each image and default box, four offsets and a logit for each class.
struct Predictions {
  Var offsets;
  Var logits;
  Var priors;
  Index classes = 2;
  Index background = 0;
};

// The number of default boxes, once the first three inputs are seen to be such predictions.
Index checked_prior_count(const Call& call, Index classes);

struct Matching {
  Real least_overlap = 0;
  Real negative_overlap = 0;
  Index negatives_per_match = 0;
};

// Every row is the loss of the whole batch, and the mean of the rows' gradients is that of the
// loss.
Var multibox_loss(const Predictions& predictions, Var labels, const Matching& matching);

struct Suppression {
  Real least_score = 0;
  Real most_overlap = 0;
  Index per_class = 0;
  Index per_image = 0;
};

// A row for each detection.
Var detect(const Predictions& predictions, const Suppression& suppression);

}  // namespace sampan::ops
