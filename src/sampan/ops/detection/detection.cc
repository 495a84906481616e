#include "sampan/ops/detection/detection.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "sampan/backend/rows.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/ops/detection/box.h"

namespace sampan::ops {
namespace {

class PriorBoxesOp final : public Op {
 public:
  PriorBoxesOp(const Planes& cells, const Planes& picture, std::vector<PriorShape> shapes,
               const std::array<Real, 4>& variances)
      : Op("prior_boxes",
           {.per_step = true, .differentiable = false, .shape_only = ~0U, .host_memory = true}),
        cells_(cells),
        picture_(picture),
        shapes_(std::move(shapes)),
        variances_(variances) {}

  void compute(Call& call) const override {
    const Planes cells = checked_planes(call, 0, cells_);
    const Planes picture = batch_planes(call, 1, picture_);
    call.out() = Value::dense(Structure::flat(1), width_for(cells));
    call.allocate();
    Real* prior = call.out().row(0);
    for (Index cell = 0; cell < cells.pixels(); ++cell) {
      const double x = centre(cell % cells.width, cells.width);
      const double y = centre(cell / cells.width, cells.height);
      for (const PriorShape& shape : shapes_) {
        const double across = shape.width / 2 / static_cast<double>(picture.width);
        const double down = shape.height / 2 / static_cast<double>(picture.height);
        for (const double corner : {x - across, y - down, x + across, y + down}) {
          *prior++ = static_cast<Real>(std::clamp(corner, 0.0, 1.0));
        }
        prior = std::copy(variances_.begin(), variances_.end(), prior);
      }
    }
  }

  Index width_for(const Planes& cells) const {
    return Planes{std::ssize(shapes_) * kPriorWidth, cells.height, cells.width}.size();
  }

 private:
  static double centre(Index cell, Index cells) {
    return (static_cast<double>(cell) + 0.5) / static_cast<double>(cells);
  }

  Planes cells_;
  Planes picture_;
  std::vector<PriorShape> shapes_;
  std::array<Real, 4> variances_;
};

Box decode(const Real* prior, const Real* offsets) {
  const Box base = Box::at(prior);
  const Real* variances = prior + 4;
  const Real x = base.centre_x() + (variances[0] * offsets[0] * base.width());
  const Real y = base.centre_y() + (variances[1] * offsets[1] * base.height());
  const Real across = std::exp(variances[2] * offsets[2]) * base.width() / 2;
  const Real down = std::exp(variances[3] * offsets[3]) * base.height() / 2;
  return {x - across, y - down, x + across, y + down};
}

struct Detection {
  Real score = 0;
  Index label = 0;
  Index prior = 0;
  Box box;
};

// Leaves the `count` best, best first.
void keep_best(std::vector<Detection>& detections, Index count) {
  const auto end = detections.begin() + std::min(count, std::ssize(detections));
  std::partial_sort(
      detections.begin(), end, detections.end(), [](const Detection& a, const Detection& b) {
        return std::tie(b.score, a.label, a.prior) < std::tie(a.score, b.label, b.prior);
      });
  detections.erase(end, detections.end());
}

class DetectOp final : public Op {
 public:
  DetectOp(Index classes, Index background, const Suppression& suppression)
      : Op("detect", {.per_step = true, .differentiable = false, .host_memory = true}),
        classes_(classes),
        background_(background),
        suppression_(suppression) {}

  void compute(Call& call) const override {
    const Index priors = checked_prior_count(call, classes_);
    const Index images = call.in(0).rows;
    std::vector<std::vector<Detection>> found(images);
    parallel_tasks(images, [&](Index image) { found[image] = find(call, image, priors); });

    Index rows = 0;
    for (const std::vector<Detection>& detections : found) rows += std::ssize(detections);
    call.out() = Value::dense(Structure::flat(rows), kDetectionWidth);
    call.allocate();
    for (Index image = 0, r = 0; image < images; ++image) {
      for (const Detection& detection : found[image]) {
        Real* row = call.out().row(r++);
        row[0] = static_cast<Real>(image);
        row[1] = static_cast<Real>(detection.label);
        row[2] = detection.score;
        detection.box.write_clamped(row + 3);
      }
    }
  }

 private:
  std::vector<Detection> find(const Call& call, Index image, Index priors) const {
    call.check_no_nan(0, {image, image + 1});
    const Array<Real> scores(priors * classes_);
    call.backend().rows->softmax(call.in(1).row(image), priors, classes_, kClassicSoftmaxFloor,
                                 scores.data());
    std::vector<Detection> kept;
    std::vector<Detection> candidates;
    for (Index label = 0; label < classes_; ++label) {
      if (label == background_) continue;
      candidates.clear();
      for (Index p = 0; p < priors; ++p) {
        const Real score = scores[(p * classes_) + label];
        // Otherwise it would look like an image with nothing in it.
        if (std::isnan(score)) refuse_nan(call, image);
        if (score > suppression_.least_score) candidates.push_back({score, label, p, {}});
      }
      keep_best(candidates, suppression_.per_class);
      const Index first = std::ssize(kept);
      for (Detection& candidate : candidates) {
        candidate.box = decode(call.in(2).row(0) + (candidate.prior * kPriorWidth),
                               call.in(0).row(image) + (candidate.prior * 4));
        const auto hides = [&](const Detection& other) {
          return overlap(other.box, candidate.box) > suppression_.most_overlap;
        };
        if (std::none_of(kept.begin() + first, kept.end(), hides)) kept.push_back(candidate);
      }
    }
    keep_best(kept, suppression_.per_image);
    std::stable_sort(kept.begin(), kept.end(),
                     [](const Detection& a, const Detection& b) { return a.label < b.label; });
    return kept;
  }

  [[noreturn]] static void refuse_nan(const Call& call, Index image) {
    throw NumericError(text(call.title(), ": the class scores of sample ",
                            call.in(1).batch_sample(image), " are NaN"));
  }

  Index classes_;
  Index background_;
  Suppression suppression_;
};

}  // namespace

Var prior_boxes(const Images& cells, const Images& picture, std::vector<PriorShape> shapes,
                const std::array<Real, 4>& variances) {
  auto op = std::make_unique<PriorBoxesOp>(cells.declared, picture.declared, std::move(shapes),
                                           variances);
  const Index width = cells.rows.width() == kVaries ? kVaries : op->width_for(cells.declared);
  return emit(std::move(op), {cells.rows, picture.rows}, restructured(cells.rows, 0, width));
}

Index checked_prior_count(const Call& call, Index classes) {
  const Value& priors = call.in(2);
  if (priors.width % kPriorWidth != 0 || (priors.rows == 0 && call.in(0).rows > 0)) {
    throw ModelError(text(call.title(), " needs a row of ", kPriorWidth,
                          " numbers for each default box, but ", call.source(2), " gives ",
                          priors.rows, " rows of ", priors.width));
  }
  const Index count = priors.width / kPriorWidth;
  call.check_aligned(0, 1);
  if (call.in(0).width != 4 * count || call.in(1).width != checked_product(count, classes)) {
    throw ModelError(text(call.title(), " needs 4 offsets and ", classes, " logits for each of ",
                          count, " default boxes, but got ", call.in(0).width, " offsets and ",
                          call.in(1).width, " logits"));
  }
  return count;
}

Var detect(const Predictions& predictions, const Suppression& suppression) {
  return emit(std::make_unique<DetectOp>(predictions.classes, predictions.background, suppression),
              {predictions.offsets, predictions.logits, predictions.priors},
              restructured(predictions.offsets, 0, kDetectionWidth));
}

}  // namespace sampan::ops
