#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "sampan/backend/rows.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/simple_host_op.h"
#include "sampan/ops/detection/box.h"
#include "sampan/ops/detection/detection.h"

namespace sampan::ops {
namespace {

enum Input : char { kOffsets, kLogits, kPriors, kLabels };

// A default box's target is one of these, or the number of a true box within its image.
constexpr Index kUnused = -1;
constexpr Index kNegative = -2;

constexpr auto kTouching = static_cast<Real>(1e-6);

// One image of a call.
struct Scene {
  Scene(const Call& call, Index image)
      : priors(call.in(kPriors).width / kPriorWidth),
        boxes(call.in(kLabels).structure->rows_of(image).size()),
        prior_rows(call.in(kPriors).row(0)),
        label_rows(call.in(kLabels).row(call.in(kLabels).structure->first_row(image))),
        offsets(call.in(kOffsets).row(image)),
        logits(call.in(kLogits).row(image)) {}

  Box prior(Index p) const { return Box::at(prior_rows + (p * kPriorWidth)); }
  Box truth(Index b) const { return Box::at(label_rows + (b * kLabelWidth) + 1); }
  Index label(Index b) const { return static_cast<Index>(label_rows[b * kLabelWidth]); }

  // The predicted offsets less those that would turn the default box into the true one.
  std::array<Real, 4> errors(Index p, Index b) const {
    const Box from = prior(p);
    const Box to = truth(b);
    std::array<Real, 4> result{(to.centre_x() - from.centre_x()) / from.width(),
                               (to.centre_y() - from.centre_y()) / from.height(),
                               std::log(to.width() / from.width()),
                               std::log(to.height() / from.height())};
    const Real* variances = prior_rows + (p * kPriorWidth) + 4;
    for (int i = 0; i < 4; ++i) result[i] = offsets[(4 * p) + i] - (result[i] / variances[i]);
    return result;
  }

  Index priors;
  Index boxes;
  const Real* prior_rows;
  const Real* label_rows;
  const Real* offsets;
  const Real* logits;
};

struct Pairing {
  Real overlap = kTouching;
  Index prior = kUnused;
  Index box = 0;
};

Pairing best_free_prior(const Scene& scene, const Index* targets, Index box) {
  Pairing best{.box = box};
  for (Index p = 0; p < scene.priors; ++p) {
    if (targets[p] != kUnused) continue;
    const Real share = overlap(scene.prior(p), scene.truth(box));
    if (share > best.overlap) best = {share, p, box};
  }
  return best;
}

// Gives each true box a default box of its own, the best pairs first.
void pair_off(const Scene& scene, Index* targets) {
  const auto worse = [](const Pairing& a, const Pairing& b) {
    if (a.overlap != b.overlap) return a.overlap < b.overlap;
    return a.prior != b.prior ? a.prior > b.prior : a.box > b.box;
  };
  std::vector<Pairing> wishes(scene.boxes);
  for (Index b = 0; b < scene.boxes; ++b) wishes[b] = best_free_prior(scene, targets, b);
  std::make_heap(wishes.begin(), wishes.end(), worse);
  while (!wishes.empty() && wishes[0].prior != kUnused) {
    std::pop_heap(wishes.begin(), wishes.end(), worse);
    Pairing& wish = wishes.back();
    if (targets[wish.prior] == kUnused) {
      targets[wish.prior] = wish.box;
      wishes.pop_back();
    } else {
      wish = best_free_prior(scene, targets, wish.box);
      std::push_heap(wishes.begin(), wishes.end(), worse);
    }
  }
}

Index match_count(const Array<Index>& targets) {
  return std::count_if(targets.begin(), targets.end(), [](Index target) { return target >= 0; });
}

double smooth_l1(double error) {
  return std::abs(error) < 1 ? error * error / 2 : std::abs(error) - 0.5;
}

// Output 1 holds the targets.
class MultiboxLossOp final : public SimpleHostOp {
 public:
  MultiboxLossOp(Index classes, Index background, const Matching& matching)
      : SimpleHostOp("multibox_loss", /*per_step=*/true),
        classes_(classes),
        background_(background),
        matching_(matching) {}

  void compute(Call& call) const override {
    const Index priors = checked_prior_count(call, classes_);
    const Index images = call.in(kOffsets).rows;
    call.check_same_samples(kOffsets, kLabels);
    check_labels(call);
    call.out() = Value::dense(call.in(kOffsets).structure, 1);
    call.out(1) = Value::id_column(call.in(kOffsets).structure, priors);
    call.allocate();
    std::vector<double> sums(images);
    parallel_tasks(images, [&](Index image) {
      const Scene scene(call, image);
      const Array<Index> targets = call.out(1).ids.slice({image * priors, (image + 1) * priors});
      assign(call.backend(), scene, targets);
      sums[image] = loss_of(scene, targets.data());
    });
    const auto matches = static_cast<double>(std::max<Index>(match_count(call.out(1).ids), 1));
    const double loss = std::accumulate(sums.begin(), sums.end(), 0.0) / matches;
    std::fill_n(call.out().row(0), images, static_cast<Real>(loss));
  }

  void backward(const GradientCall& call) const override {
    const Value& targets = call.out(1);
    const auto matches = static_cast<double>(match_count(targets.ids));
    if (matches == 0) return;
    const double arriving = std::accumulate(call.dy()->row(0), call.dy()->row(targets.rows), 0.0);
    const auto scale = static_cast<Real>(arriving / static_cast<double>(targets.rows) / matches);
    parallel_ranges(targets.rows, targets.width, [&](Range images) {
      for (Index image = images.begin; image < images.end; ++image) {
        set_gradients(call, image, scale);
      }
    });
  }

 private:
  void check_labels(const Call& call) const {
    const Value& labels = call.in(kLabels);
    call.check_width(kLabels, kLabelWidth);
    constexpr Real kFarOutside = 2;
    for (Index r = 0; r < labels.rows; ++r) {
      const Real label = *labels.row(r);
      const Box box = Box::at(labels.row(r) + 1);
      const auto refuse = [&](const std::string& got, const std::string& accepted) {
        throw DataError(text(call.source(kLabels), ", sample ", labels.batch_sample(r), ": got ",
                             got, ", but ", call.title(), " accepts ", accepted));
      };
      if (!(label >= 0 && label < static_cast<Real>(classes_) && label == std::floor(label))) {
        refuse(text("the class ", label), text("0 to ", classes_ - 1));
      }
      if (!(box.width() >= 0 && box.height() >= 0 && std::isfinite(box.width() + box.height()))) {
        refuse(text("the box (", box.left, ", ", box.top, ", ", box.right, ", ", box.bottom, ")"),
               "finite corners in the order left, top, right, bottom");
      }
      if (std::max(box.right, box.bottom) > kFarOutside) {
        refuse(
            text("a box that reaches (", box.right, ", ", box.bottom, ")"),
            "boxes on an image whose corners are 0 and 1; divide pixels by its width and height");
      }
    }
  }

  void assign(const Backend& backend, const Scene& scene, const Array<Index>& targets) const {
    std::fill(targets.begin(), targets.end(), kUnused);
    if (scene.boxes == 0) return;
    pair_off(scene, targets.data());
    // With their confidence negated, so that the hardest sort first.
    std::vector<std::pair<Real, Index>> negatives;
    const Array<Real> scores(scene.priors * classes_);
    backend.rows->softmax(scene.logits, scene.priors, classes_, kClassicSoftmaxFloor,
                          scores.data());
    for (Index p = 0; p < scene.priors; ++p) {
      if (targets[p] != kUnused) continue;
      Pairing best{.overlap = 0};
      for (Index b = 0; b < scene.boxes; ++b) {
        const Real share = overlap(scene.prior(p), scene.truth(b));
        if (share > best.overlap) best = {share, p, b};
      }
      if (best.overlap > kTouching && best.overlap >= matching_.least_overlap) {
        targets[p] = best.box;
      } else if (best.overlap < matching_.negative_overlap) {
        negatives.emplace_back(-confidence(&scores[p * classes_]), p);
      }
    }
    const Index wanted =
        std::min(matching_.negatives_per_match, scene.priors) * match_count(targets);
    const auto end = negatives.begin() + std::min(wanted, std::ssize(negatives));
    std::nth_element(negatives.begin(), end, negatives.end());
    for (auto negative = negatives.begin(); negative != end; ++negative) {
      targets[negative->second] = kNegative;
    }
  }

  // NaN counts as the most, so that it reaches the loss.
  Real confidence(const Real* scores) const {
    if (std::isnan(scores[0])) return std::numeric_limits<Real>::infinity();
    Real most = 0;
    for (Index c = 0; c < classes_; ++c) most = c == background_ ? most : std::max(most, scores[c]);
    return most;
  }

  Index class_of(const Scene& scene, Index target) const {
    return target == kNegative ? background_ : scene.label(target);
  }

  double loss_of(const Scene& scene, const Index* targets) const {
    double loss = 0;
    for (Index p = 0; p < scene.priors; ++p) {
      if (targets[p] == kUnused) continue;
      const Real* logits = scene.logits + (p * classes_);
      const double largest = *std::max_element(logits, logits + classes_);
      double sum = 0;
      for (Index c = 0; c < classes_; ++c) sum += std::exp(logits[c] - largest);
      loss += std::log(sum) + largest - logits[class_of(scene, targets[p])];
      if (targets[p] == kNegative) continue;
      for (const Real error : scene.errors(p, targets[p])) loss += smooth_l1(error);
    }
    return loss;
  }

  void set_gradients(const GradientCall& call, Index image, Real scale) const {
    const Scene scene(call.call(), image);
    const Index* targets = call.out(1).ids.data() + (image * scene.priors);
    for (Index p = 0; p < scene.priors; ++p) {
      if (targets[p] == kUnused) continue;
      if (call.dx(kLogits) != nullptr) {
        Real* dx = call.dx(kLogits)->row(image) + (p * classes_);
        const Index label = class_of(scene, targets[p]);
        const RowKernels& kernels = *call.call().backend().rows;
        kernels.softmax(scene.logits + (p * classes_), 1, classes_, kClassicSoftmaxFloor, dx);
        kernels.softmax_cross_entropy_gradient(dx, &label, &scale, 1, classes_, dx);
      }
      if (targets[p] == kNegative || call.dx(kOffsets) == nullptr) continue;
      Real* dx = call.dx(kOffsets)->row(image) + (4 * p);
      for (const Real error : scene.errors(p, targets[p])) {
        *dx++ = scale * std::clamp<Real>(error, -1, 1);
      }
    }
  }

  Index classes_;
  Index background_;
  Matching matching_;
};

}  // namespace

Var multibox_loss(const Predictions& predictions, Var labels, const Matching& matching) {
  const Var offsets = predictions.offsets;
  const Index width = predictions.priors.width();
  return offsets.graph->add(
      std::make_unique<MultiboxLossOp>(predictions.classes, predictions.background, matching),
      {offsets, predictions.logits, predictions.priors, labels},
      {rows_like(offsets, 1),
       rows_like(offsets, width == kVaries ? kVaries : width / kPriorWidth, Kind::kIds)})[0];
}

}  // namespace sampan::ops
