#include "sampan/ops/image/pixels.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "sampan/base/error.h"

namespace sampan::ops {
namespace {

// sums[p] = the sum over these channels of a[c][p] * b[c][p]
void channel_products(const Real* a, const Real* b, Range channels, Index pixels, Real* sums) {
  std::fill_n(sums, pixels, 0);
  for (Index c = channels.begin; c < channels.end; ++c) {
    for (Index p = 0; p < pixels; ++p) sums[p] += a[(c * pixels) + p] * b[(c * pixels) + p];
  }
}

class ResponseNorm final : public ImageFunction {
 public:
  ResponseNorm(Index span, Real scale, Real power)
      : ImageFunction({.name = "response_norm", .gradient_reads_image = true, .effort = 8}),
        span_(span),
        scale_(scale),
        power_(power) {}

  void forward(const ImageCall& image, Real* y) const override {
    const Index pixels = image.in.pixels();
    for (Index c = 0; c < image.in.channels; ++c, y += pixels) {
      const Real* x = image.x + (c * pixels);
      channel_products(image.x, image.x, neighbours(image.in, c), pixels, y);
      for (Index p = 0; p < pixels; ++p) y[p] = x[p] * damping(1 + (scale_ * y[p]));
    }
  }

  void backward(const ImageCall& image, const Real* dy, Real* dx) const override {
    const Index pixels = image.in.pixels();
    const Array<Real> shares(pixels);
    std::fill_n(dx, image.in.size(), 0);
    for (Index c = 0; c < image.in.channels; ++c) {
      const Range others = neighbours(image.in, c);
      channel_products(image.x, image.x, others, pixels, shares.data());
      for (Index p = 0, i = c * pixels; p < pixels; ++p, ++i) {
        const Real base = 1 + (scale_ * shares[p]);
        const Real direct = dy[i] * damping(base);
        dx[i] += direct;
        shares[p] = 2 * scale_ * power_ * direct * image.x[i] / base;
      }
      for (Index other = others.begin; other < others.end; ++other) {
        for (Index p = 0, i = other * pixels; p < pixels; ++p, ++i) dx[i] -= shares[p] * image.x[i];
      }
    }
  }
  OpAttributes attributes() const override {
    return {{"span", span_}, {"scale", scale_}, {"power", power_}};
  }

 private:
  Range neighbours(const Planes& planes, Index channel) const {
    const Index first = channel - ((span_ - 1) / 2);
    return {std::max<Index>(first, 0), std::min(first + span_, planes.channels)};
  }

  Real damping(Real base) const { return std::pow(base, -power_); }

  Index span_;
  Real scale_;
  Real power_;
};

class Maxout final : public ImageFunction {
 public:
  explicit Maxout(Index group)
      : ImageFunction({.name = "maxout", .gradient_reads_image = true}), group_(group) {}

  Planes output(const Planes& in, const Planes& /*reference*/) const override {
    return {in.channels / group_, in.height, in.width};
  }

  void forward(const ImageCall& image, Real* y) const override {
    const Index pixels = image.in.pixels();
    for (Index c = 0; c < image.out.channels; ++c, y += pixels) {
      const Real* x = image.x + (c * group_ * pixels);
      std::copy_n(x, pixels, y);
      for (Index g = 1; g < group_; ++g) {
        x += pixels;
        for (Index p = 0; p < pixels; ++p) y[p] = beats(x[p], y[p]) ? x[p] : y[p];
      }
    }
  }

  void backward(const ImageCall& image, const Real* dy, Real* dx) const override {
    const Index pixels = image.in.pixels();
    std::fill_n(dx, image.in.size(), 0);
    for (Index c = 0; c < image.out.channels; ++c) {
      for (Index p = 0; p < pixels; ++p) {
        Index best = (c * group_ * pixels) + p;
        for (Index g = 1, i = best + pixels; g < group_; ++g, i += pixels) {
          best = beats(image.x[i], image.x[best]) ? i : best;
        }
        dx[best] = *dy++;
      }
    }
  }

 private:
  static bool beats(Real a, Real b) { return a > b || std::isnan(a); }

  Index group_;
};

// An output position as a mix of two input positions.
struct Mix {
  Index low = 0;
  Index high = 0;
  Real share = 0;  // of `high`
};

std::vector<Mix> mixes(Index in, Index out) {
  std::vector<Mix> result(out);
  for (Index o = 1; o < out; ++o) {
    const Index scaled = checked_product(o, in - 1);
    const Index low = scaled / (out - 1);
    const Index rest = scaled % (out - 1);
    result[o] = {low, low + (rest > 0 ? 1 : 0),
                 static_cast<Real>(rest) / static_cast<Real>(out - 1)};
  }
  return result;
}

class Bilinear final : public ImageFunction {
 public:
  Bilinear(Index height, Index width)
      : ImageFunction({.name = "resize_bilinear", .fixed_size = true, .effort = 4}),
        height_(height),
        width_(width) {}

  Planes output(const Planes& in, const Planes& /*reference*/) const override {
    return {in.channels, height_, width_};
  }

  void forward(const ImageCall& image, Real* y) const override {
    for_each_pixel(image.in, [&](Index top, Index bottom, Real down, const Mix& across) {
      const auto along = [&](const Real* row) {
        return ((1 - across.share) * row[across.low]) + (across.share * row[across.high]);
      };
      *y++ = ((1 - down) * along(image.x + top)) + (down * along(image.x + bottom));
    });
  }

  void backward(const ImageCall& image, const Real* dy, Real* dx) const override {
    std::fill_n(dx, image.in.size(), 0);
    for_each_pixel(image.in, [&](Index top, Index bottom, Real down, const Mix& across) {
      const auto spread = [&](Real* row, Real amount) {
        row[across.low] += (1 - across.share) * amount;
        row[across.high] += across.share * amount;
      };
      spread(dx + top, (1 - down) * *dy);
      spread(dx + bottom, down * *dy);
      ++dy;
    });
  }

 private:
  // Calls each(the starts of two input rows, the second's share, the mix of columns), in order.
  template <class Function>
  void for_each_pixel(const Planes& in, const Function& each) const {
    const std::vector<Mix> rows = mixes(in.height, height_);
    const std::vector<Mix> columns = mixes(in.width, width_);
    for (Index c = 0; c < in.channels; ++c) {
      for (const Mix& row : rows) {
        const Index top = ((c * in.height) + row.low) * in.width;
        const Index bottom = ((c * in.height) + row.high) * in.width;
        for (const Mix& column : columns) each(top, bottom, row.share, column);
      }
    }
  }

  Index height_;
  Index width_;
};

class ScaleRegion final : public ImageFunction {
 public:
  explicit ScaleRegion(Real factor)
      : ImageFunction({.name = "scale_region", .guide_width = 6, .in_place = true}),
        factor_(factor) {}

  void forward(const ImageCall& image, Real* y) const override { scale(image, image.x, y); }

  void backward(const ImageCall& image, const Real* dy, Real* dx) const override {
    scale(image, dy, dx);
  }

 private:
  // One that ends before it starts is empty.
  static Range span_of(const ImageCall& image, Index axis, Index length) {
    static constexpr std::array kNames{"channels", "rows", "columns"};
    const double first = image.guide[2 * axis];
    const double last = image.guide[(2 * axis) + 1];
    const auto limit = static_cast<double>(length);
    if (first >= 1 && first <= limit + 1 && last >= 0 && last <= limit &&
        first == std::floor(first) && last == std::floor(last)) {
      return {static_cast<Index>(first) - 1, static_cast<Index>(last)};
    }
    const Call& call = image.call;
    throw DataError(text(call.source(1), ", sample ", call.in(1).batch_sample(image.row),
                         ": got the ", kNames[axis], " ", first, " to ", last, ", but ",
                         call.title(), " accepts whole numbers from 1 to ", length));
  }

  void scale(const ImageCall& image, const Real* from, Real* to) const {
    const Planes& in = image.in;
    const Range channels = span_of(image, 0, in.channels);
    const Range rows = span_of(image, 1, in.height);
    const Range columns = span_of(image, 2, in.width);
    const Real factor = factor_;
    if (from != to) std::copy_n(from, in.size(), to);
    for (Index c = channels.begin; c < channels.end; ++c) {
      for (Index r = rows.begin; r < rows.end; ++r) {
        Real* line = to + (((c * in.height) + r) * in.width);
        for (Index i = columns.begin; i < columns.end; ++i) line[i] *= factor;
      }
    }
  }

  Real factor_;
};

}  // namespace

Var response_norm(const Images& images, Index span, Real scale, Real power) {
  return apply_to_images(std::make_shared<ResponseNorm>(span, scale, power), images);
}

Var maxout(const Images& images, Index group) {
  return apply_to_images(std::make_shared<Maxout>(group), images);
}

Var resize_bilinear(const Images& images, Index height, Index width) {
  return apply_to_images(std::make_shared<Bilinear>(height, width), images);
}

Var scale_region(const Images& images, Var boxes, Real factor) {
  return apply_to_images(std::make_shared<ScaleRegion>(factor), images, boxes);
}

}  // namespace sampan::ops
