// Depthwise 3 x 3 convolutions, which read the image in place.

// Included once for each instruction set.
#if defined(SAMPAN_SMALL_DEPTHWISE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_SMALL_DEPTHWISE_INL_H
#undef SAMPAN_SMALL_DEPTHWISE_INL_H
#else
#define SAMPAN_SMALL_DEPTHWISE_INL_H
#endif

#include <algorithm>

#include "sampan/backend/cpu/convolution/microkernels.h"
#include "sampan/backend/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

constexpr int kSide = 3;

// At steps of 1, neighbouring lines share their loads, if there are registers for their sums.
constexpr int kBandLines = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 3 : 1;

// The rows of the source that some lines of windows read. A row beyond the image has the address of
// the nearest one, and must not count. Of several lines, only the outer rows may be such.
template <int kLines>
struct WindowRows {
  static constexpr int kCount = kLines + kSide - 1;

  HWY_INLINE WindowRows(const SmallDepthwise& job, Index image, Index line) {
    const Index top = job.height.first + (line * job.height.step);
    SAMPAN_UNROLL for (int y = 0; y < kCount; ++y) {
      const Index row = std::clamp<Index>(top + y, 0, job.height.input_size - 1);
      starts[y] = job.source +
                  (((image * job.height.input_size) + row) * job.width.input_size * job.channels);
      inside[y] = (kLines > 1 && y > 0 && y < kCount - 1) || row == top + y;
    }
  }

  HWY_INLINE Vector read(int y, Index item, Index count) const {
    return inside[y] ? load(starts[y] + item, count) : zeros();
  }

  const Real* starts[kCount];
  bool inside[kCount];
};

// Calls visit(the rows, the first line) for bands of lines, or else for single ones.
template <class Visit>
HWY_INLINE void for_each_band(const SmallDepthwise& job, Range lines, const Visit& visit) {
  const SmallDepthwise::Axis height = job.height;
  const bool slides = kBandLines > 1 && height.step == 1 && job.width.step == 1;
  Index image = lines.begin / height.output_size;
  Index own = lines.begin % height.output_size;
  for (Index line = lines.begin; line < lines.end;) {
    const Index top = height.first + own;
    const bool band = slides && line + kBandLines <= lines.end &&
                      own + kBandLines <= height.output_size && top >= -1 &&
                      top + kBandLines < height.input_size;
    if (band) {  // NOLINT(bugprone-branch-clone): they differ where a band has several lines
      visit(WindowRows<kBandLines>(job, image, own), line);
    } else {
      visit(WindowRows<1>(job, image, own), line);
    }
    line += band ? kBandLines : 1;
    own += band ? kBandLines : 1;
    if (own < height.output_size) continue;
    own = 0;
    ++image;
  }
}

// Calls visit(position, whether its window may leave the row) along a row.
template <class Visit>
HWY_INLINE void for_each_position(const SmallDepthwise::Axis& width, Range whole,
                                  const Visit& visit) {
  for (Index p = 0; p < whole.begin; ++p) visit(p, true);
  for (Index p = whole.begin; p < whole.end; ++p) visit(p, false);
  for (Index p = whole.end; p < width.output_size; ++p) visit(p, true);
}

// The positions whose windows lie wholly within a row.
inline Range whole_windows(const SmallDepthwise::Axis& width) {
  const auto [input_size, positions, first, step] = width;
  Range whole{std::min(positions, divide_up(-first, step)), positions};
  while (!whole.empty() && first + ((whole.end - 1) * step) + kSide > input_size) --whole.end;
  return whole;
}

// The filters of one vector of channels.
class DepthwiseFilters {
 public:
  HWY_INLINE DepthwiseFilters(const SmallDepthwise& job, Index c, Index count)
      : bias_(load_or_zeros(job.bias, c, count)), count_(count), relu_(job.relu) {
    SAMPAN_UNROLL for (int k = 0; k < kSide * kSide; ++k) {
      weights_[k] = load(job.filters + (k * job.channels) + c, count);
    }
  }

  HWY_INLINE Vector bias() const { return bias_; }
  HWY_INLINE Vector add(Vector sum, Vector item, int y, int x) const {
    return hn::MulAdd(item, weights_[(y * kSide) + x], sum);
  }
  HWY_INLINE void write(Vector sum, Real* out) const {
    store(relu_ ? at_least(sum, 0) : sum, out, count_);
  }

 private:
  Vector weights_[kSide * kSide];
  Vector bias_;
  Index count_;
  bool relu_;
};

// One vector of channels along one line. `out` is channel 0 of that.
template <int kLines>
HWY_INLINE void write_windows(const SmallDepthwise& job, const WindowRows<kLines>& rows,
                              Range whole, Index c, Index count, Real* out) {
  const DepthwiseFilters filters(job, c, count);
  const SmallDepthwise::Axis width = job.width;
  const Index channels = job.channels;
  for_each_position(width, whole, [&](Index p, bool at_edge) SAMPAN_INLINE_LAMBDA {
    const Index left = width.first + (p * width.step);
    Vector sum = filters.bias();
    SAMPAN_UNROLL for (int x = 0; x < kSide; ++x) {
      if (at_edge && (left + x < 0 || left + x >= width.input_size)) continue;
      const Index item = ((left + x) * channels) + c;
      SAMPAN_UNROLL for (int y = 0; y < kSide; ++y) {
        sum = filters.add(sum, rows.read(y, item, count), y, x);
      }
    }
    filters.write(sum, out + (p * channels) + c);
  });
}

// The same at a step of 1, where each pixel is read once for all the windows that hold it.
template <int kLines>
HWY_INLINE void write_sliding(const SmallDepthwise& job, const WindowRows<kLines>& rows, Index c,
                              Index count, Real* out) {
  const DepthwiseFilters filters(job, c, count);
  const SmallDepthwise::Axis width = job.width;
  const Index channels = job.channels;
  const Index line_items = width.output_size * channels;
  Vector sums[kLines][kSide];  // of the windows that have the present column as their x-th
  SAMPAN_UNROLL for (int line = 0; line < kLines; ++line) {
    sums[line][0] = sums[line][1] = filters.bias();
  }
  for (Index p = 1 - kSide; p < width.output_size; ++p) {
    SAMPAN_UNROLL for (int line = 0; line < kLines; ++line) {
      sums[line][2] = sums[line][1];
      sums[line][1] = sums[line][0];
      sums[line][0] = filters.bias();
    }
    const Index column = width.first + p + kSide - 1;
    if (column >= 0 && column < width.input_size) {
      const Index item = (column * channels) + c;
      SAMPAN_UNROLL for (int row = 0; row < kLines + kSide - 1; ++row) {
        const Vector input = rows.read(row, item, count);
        SAMPAN_UNROLL for (int line = 0; line < kLines; ++line) {
          if (row < line || row >= line + kSide) continue;
          SAMPAN_UNROLL for (int x = 0; x < kSide; ++x) {
            sums[line][x] = filters.add(sums[line][x], input, row - line, x);
          }
        }
      }
    }
    if (p < 0) continue;
    SAMPAN_UNROLL for (int line = 0; line < kLines; ++line) {
      Real* const to = out + (line * line_items) + (p * channels) + c;
      filters.write(sums[line][2], to);
    }
  }
}

inline void small_depthwise(const SmallDepthwise& given, Range lines) {
  const SmallDepthwise job = given;
  const Range whole = whole_windows(job.width);
  for_each_band(job, lines, [&](const auto& rows, Index line) SAMPAN_INLINE_LAMBDA {
    Real* const out = job.target + (line * job.width.output_size * job.channels);
    for_each_vector(job.channels - job.skipped, [&](Index c, Index count) SAMPAN_INLINE_LAMBDA {
      if (rows.kCount > kSide || job.width.step == 1) {
        write_sliding(job, rows, c, count, out);
      } else {
        write_windows(job, rows, whole, c, count, out);
      }
    });
  });
}

using DepthwiseSums = Vector[kSide * kSide];

template <int kLines>
HWY_INLINE void add_windows(const SmallDepthwise& job, const WindowRows<kLines>& rows, Range whole,
                            Index c, Index count, const Real* dy, DepthwiseSums& sums) {
  for_each_position(job.width, whole, [&](Index p, bool at_edge) SAMPAN_INLINE_LAMBDA {
    const Index left = job.width.first + (p * job.width.step);
    const Vector gradient = load(dy + (p * job.channels) + c, count);
    SAMPAN_UNROLL for (int x = 0; x < kSide; ++x) {
      if (at_edge && (left + x < 0 || left + x >= job.width.input_size)) continue;
      SAMPAN_UNROLL for (int y = 0; y < kSide; ++y) {
        const Vector input = rows.read(y, ((left + x) * job.channels) + c, count);
        sums[(y * kSide) + x] = hn::MulAdd(input, gradient, sums[(y * kSide) + x]);
      }
    }
  });
}

template <int kLines>
HWY_INLINE void add_sliding(const SmallDepthwise& job, const WindowRows<kLines>& rows, Index c,
                            Index count, const Real* dy, DepthwiseSums& sums) {
  const SmallDepthwise::Axis width = job.width;
  Vector gradients[kLines][kSide];  // of the windows that have the present column as their x-th
  SAMPAN_UNROLL for (int line = 0; line < kLines; ++line) {
    gradients[line][0] = gradients[line][1] = zeros();
  }
  for (Index p = 0; p < width.input_size - width.first; ++p) {
    SAMPAN_UNROLL for (int line = 0; line < kLines; ++line) {
      gradients[line][2] = gradients[line][1];
      gradients[line][1] = gradients[line][0];
      gradients[line][0] =
          p < width.output_size
              ? load(dy + (((line * width.output_size) + p) * job.channels) + c, count)
              : zeros();
    }
    if (width.first + p < 0) continue;
    SAMPAN_UNROLL for (int row = 0; row < kLines + kSide - 1; ++row) {
      const Vector input = rows.read(row, ((width.first + p) * job.channels) + c, count);
      SAMPAN_UNROLL for (int line = 0; line < kLines; ++line) {
        if (row < line || row >= line + kSide) continue;
        SAMPAN_UNROLL for (int x = 0; x < kSide; ++x) {
          Vector& sum = sums[((row - line) * kSide) + x];
          sum = hn::MulAdd(input, gradients[line][x], sum);
        }
      }
    }
  }
}

inline void small_depthwise_gradient(const SmallDepthwise& given, Range lines, const Real* dy,
                                     Real* d_filters) {
  const SmallDepthwise job = given;
  const Range whole = whole_windows(job.width);
  for_each_band(job, lines, [&](const auto& rows, Index line) SAMPAN_INLINE_LAMBDA {
    const Real* const gradients = dy + (line * job.width.output_size * job.channels);
    for_each_vector(job.channels, [&](Index c, Index count) SAMPAN_INLINE_LAMBDA {
      DepthwiseSums sums;
      SAMPAN_UNROLL for (Vector& sum : sums) sum = zeros();
      if (rows.kCount > kSide || job.width.step == 1) {
        add_sliding(job, rows, c, count, gradients, sums);
      } else {
        add_windows(job, rows, whole, c, count, gradients, sums);
      }
      SAMPAN_UNROLL for (int k = 0; k < kSide * kSide; ++k) {
        add_to(sums[k], d_filters + (k * job.channels) + c, count);
      }
    });
  });
}

// Each 2 x 2 pixels of the target come from one pixel of the source and its neighbours above and to
// the left.
inline void small_depthwise_transposed(const SmallDepthwise& given, Range pairs) {
  const SmallDepthwise job = given;
  const SmallDepthwise::Axis height = job.height;
  const SmallDepthwise::Axis width = job.width;
  const Index channels = job.channels;
  for (Index pair = pairs.begin; pair < pairs.end; ++pair) {
    const Index image = pair / height.pairs();
    const Index line = pair % height.pairs();
    const Index top = height.first + (2 * line);
    for_each_vector(channels, [&](Index c, Index count) SAMPAN_INLINE_LAMBDA {
      const DepthwiseFilters filters(job, c, count);
      const auto read = [&](Index y, Index x) SAMPAN_INLINE_LAMBDA {
        if (y < 0 || y >= height.output_size || x >= width.output_size) return zeros();
        const Index pixel = (((image * height.output_size) + y) * width.output_size) + x;
        return load(job.source + (pixel * channels) + c, count);
      };
      const auto write = [&](Index y, Index x, Vector sum) SAMPAN_INLINE_LAMBDA {
        if (y < 0 || y >= height.input_size || x < 0 || x >= width.input_size) return;
        const Index pixel = (((image * height.input_size) + y) * width.input_size) + x;
        Real* const to = job.target + (pixel * channels) + c;
        filters.write(sum, to);
      };
      Vector left = zeros();
      Vector corner = zeros();
      for (Index p = 0; p < width.pairs(); ++p) {
        const Vector own = read(line, p);
        const Vector above = read(line - 1, p);
        const auto spread = [&](int y, int x) SAMPAN_INLINE_LAMBDA {
          Vector sum = filters.add(filters.bias(), own, y, x);
          if (x == 0) sum = filters.add(sum, left, y, 2);
          if (y == 0) sum = filters.add(sum, above, 2, x);
          if (x == 0 && y == 0) sum = filters.add(sum, corner, 2, 2);
          write(top + y, width.first + (2 * p) + x, sum);
        };
        spread(0, 0);
        spread(0, 1);
        spread(1, 0);
        spread(1, 1);
        left = own;
        corner = above;
      }
    });
  }
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
