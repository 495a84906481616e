#include "sampan/ops/detection/roi_pool.h"

#include <algorithm>
#include <cmath>

#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/simple_host_op.h"

namespace sampan::ops {
namespace {

constexpr Index kRegionWidth = 5;
constexpr double kFarthestCorner = 1e9;

// Output 1 holds the place of each maximum in its image, or -1 for an empty bin.
class RoiPoolOp final : public SimpleHostOp {
 public:
  RoiPoolOp(const Planes& declared, const Planes& out, Real scale)
      : SimpleHostOp("roi_pool", /*per_step=*/true),
        declared_(declared),
        out_(out),
        scale_(scale) {}

  void compute(Call& call) const override {
    const Planes in = checked_planes(call, 0, declared_);
    const Value& regions = call.in(1);
    // Further columns, such as a score, are not read.
    if (regions.width < kRegionWidth) call.check_width(1, kRegionWidth);
    call.out() = Value::dense(regions.structure, out_.size());
    call.out(1) = Value::id_column(regions.structure, out_.size());
    call.allocate();
    parallel_ranges(regions.rows, in.size(), [&](Range rows) {
      for (Index r = rows.begin; r < rows.end; ++r) pool(call, in, r);
    });
  }

  void backward(const GradientCall& call) const override {
    if (call.dx(0) == nullptr) return;
    const Value& regions = call.in(1);
    const Index bins = out_.pixels();
    // Regions may share an image, but channels share nothing.
    parallel_ranges(out_.channels, regions.rows * bins, [&](Range channels) {
      for (Index r = 0; r < regions.rows; ++r) {
        Real* dx = call.dx(0)->row(static_cast<Index>(*regions.row(r)));
        const Real* dy = call.dy()->row(r);
        const Index* argmax = &call.out(1).ids[r * out_.size()];
        for (Index i = channels.begin * bins; i < channels.end * bins; ++i) {
          if (argmax[i] >= 0) dx[argmax[i]] += dy[i];
        }
      }
    });
  }

 private:
  // The bins along one axis, between two corners of a region.
  std::vector<Range> bins_of(const Call& call, Index row, int column, Index count,
                             Index length) const {
    const auto corner = [&](Real number) {
      const double pixel = std::round(number * scale_);
      if (std::abs(pixel) <= kFarthestCorner) return static_cast<Index>(pixel);
      throw DataError(text(call.source(1), ", sample ", call.in(1).batch_sample(row),
                           ": got the corner ", number, ", but ", call.title(),
                           " accepts those within 1e9 pixels of the image"));
    };
    const Real* region = call.in(1).row(row);
    const Index start = corner(region[column]);
    const Index extent = std::max<Index>(corner(region[column + 2]) - start + 1, 1);
    std::vector<Range> bins(count);
    for (Index b = 0; b < count; ++b) {
      bins[b] = {std::max<Index>(start + (b * extent / count), 0),
                 std::min(start + divide_up((b + 1) * extent, count), length)};
    }
    return bins;
  }

  static const Real* image_of(const Call& call, Index row) {
    const double number = *call.in(1).row(row);
    const Index images = call.in(0).rows;
    if (number >= 0 && number < static_cast<double>(images) && number == std::floor(number)) {
      return call.in(0).row(static_cast<Index>(number));
    }
    throw DataError(text(call.source(1), ", sample ", call.in(1).batch_sample(row),
                         ": got the image index ", number, ", but ", call.title(),
                         " has the images 0 to ", images - 1, " in this batch"));
  }

  void pool(const Call& call, const Planes& in, Index row) const {
    const Real* x = image_of(call, row);
    const std::vector<Range> columns = bins_of(call, row, 1, out_.width, in.width);
    const std::vector<Range> rows = bins_of(call, row, 2, out_.height, in.height);
    Real* y = call.out().row(row);
    Index* winner = &call.out(1).ids[row * out_.size()];
    for (Index c = 0; c < in.channels; ++c) {
      for (const Range& down : rows) {
        for (const Range& across : columns) {
          Index best = -1;
          for (Index h = down.begin; h < down.end; ++h) {
            const Index line = ((c * in.height) + h) * in.width;
            for (Index i = line + across.begin; i < line + across.end; ++i) {
              if (best < 0 || x[i] > x[best] || std::isnan(x[i])) best = i;
            }
          }
          *y++ = best < 0 ? 0 : x[best];
          *winner++ = best;
        }
      }
    }
  }

  Planes declared_;
  Planes out_;
  Real scale_;
};

}  // namespace

Var roi_pool(const Images& images, Var regions, Index height, Index width, Real scale) {
  const Planes out{images.declared.channels, height, width};
  return regions.graph
      ->add(std::make_unique<RoiPoolOp>(images.declared, out, scale), {images.rows, regions},
            {rows_like(regions, out.size()), rows_like(regions, out.size(), Kind::kIds)})[0]
      .with_dims({out.channels, height, width});
}

}  // namespace sampan::ops
