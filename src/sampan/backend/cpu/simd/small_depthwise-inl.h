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

// The rows of the source that one line of windows reads. A row beyond the image has the address of
// the nearest one, and must not count.
struct WindowRows {
  HWY_INLINE WindowRows(const SmallDepthwise& job, Index line) {
    const Index top = job.height.first + (line % job.height.output_size * job.height.step);
    const Index first_row = line / job.height.output_size * job.height.input_size;
    SAMPAN_UNROLL for (int y = 0; y < kSide; ++y) {
      const Index row = std::clamp<Index>(top + y, 0, job.height.input_size - 1);
      starts[y] = job.source + ((first_row + row) * job.width.input_size * job.channels);
      inside[y] = row == top + y;
    }
  }

  const Real* starts[kSide];
  bool inside[kSide];
};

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

// One vector of channels along one line.
class DepthwiseLine {
 public:
  HWY_INLINE DepthwiseLine(const SmallDepthwise& job, const WindowRows& rows, Index c, Index count)
      : bias_(load_or_zeros(job.bias, c, count)),
        width_(job.width),
        channels_(job.channels),
        count_(count),
        ahead_(job.height.step * job.width.input_size * job.channels),
        relu_(job.relu) {
    SAMPAN_UNROLL for (int y = 0; y < kSide; ++y) {
      rows_[y] = rows.starts[y] + c;
      inside_[y] = rows.inside[y];
      SAMPAN_UNROLL for (int x = 0; x < kSide; ++x) {
        weights_[y][x] = load(job.filters + (((y * kSide) + x) * channels_) + c, count);
      }
    }
  }

  HWY_INLINE void write_windows(Range whole, Real* out) const {
    for_each_position(width_, whole, [&](Index p, bool at_edge) SAMPAN_INLINE_LAMBDA {
      const Index left = width_.first + (p * width_.step);
      Vector sum = bias_;
      SAMPAN_UNROLL for (int x = 0; x < kSide; ++x) {
        if (at_edge && (left + x < 0 || left + x >= width_.input_size)) continue;
        SAMPAN_UNROLL for (int y = 0; y < kSide; ++y) {
          if (x > 0 && y > 0) prefetch(rows_[y], ((left + x) * channels_) + ahead_);
          sum = hn::MulAdd(input(y, left + x), weights_[y][x], sum);
        }
      }
      write(sum, p, out);
    });
  }

  // At a step of 1, each pixel is read once for the three windows that hold it.
  HWY_INLINE void write_sliding(Real* out) const {
    Vector second = bias_;  // of the window whose second column comes next
    Vector third = bias_;
    for (Index p = 1 - kSide; p < width_.output_size; ++p) {
      const Index column = width_.first + p + kSide - 1;
      Vector done = third;
      third = second;
      second = bias_;
      if (column >= 0 && column < width_.input_size) {
        prefetch(rows_[kSide - 1], (column * channels_) + ahead_);
        SAMPAN_UNROLL for (int y = 0; y < kSide; ++y) {
          const Vector item = input(y, column);
          done = hn::MulAdd(item, weights_[y][2], done);
          third = hn::MulAdd(item, weights_[y][1], third);
          second = hn::MulAdd(item, weights_[y][0], second);
        }
      }
      if (p >= 0) write(done, p, out);
    }
  }

 private:
  HWY_INLINE Vector input(int y, Index column) const {
    return inside_[y] ? load(rows_[y] + (column * channels_), count_) : zeros();
  }

  HWY_INLINE void write(Vector sum, Index position, Real* out) const {
    prefetch(out, (position + width_.output_size) * channels_);
    store(relu_ ? at_least(sum, 0) : sum, out + (position * channels_), count_);
  }

  Vector weights_[kSide][kSide];
  Vector bias_;
  const Real* rows_[kSide];
  bool inside_[kSide];
  SmallDepthwise::Axis width_;
  Index channels_;
  Index count_;
  Index ahead_;  // from an item to the one that the next line reads in its place
  bool relu_;
};

inline void small_depthwise(const SmallDepthwise& job, Range lines) {
  const Range whole = whole_windows(job.width);
  for (Index line = lines.begin; line < lines.end; ++line) {
    const WindowRows rows(job, line);
    Real* const out = job.target + (line * job.width.output_size * job.channels);
    for_each_vector(job.channels, [&](Index c, Index count) SAMPAN_INLINE_LAMBDA {
      const DepthwiseLine vector(job, rows, c, count);
      if (job.width.step == 1) {
        vector.write_sliding(out + c);
      } else {
        vector.write_windows(whole, out + c);
      }
    });
  }
}

inline void small_depthwise_gradient(const SmallDepthwise& job, Range lines, const Real* dy,
                                     Real* d_filters) {
  const SmallDepthwise::Axis width = job.width;
  const Index channels = job.channels;
  const Range whole = whole_windows(width);
  for (Index line = lines.begin; line < lines.end; ++line) {
    const WindowRows rows(job, line);
    const Real* const gradients = dy + (line * width.output_size * channels);
    for_each_vector(channels, [&](Index c, Index count) SAMPAN_INLINE_LAMBDA {
      Vector sums[kSide * kSide];
      SAMPAN_UNROLL for (Vector& sum : sums) sum = zeros();
      for_each_position(width, whole, [&](Index p, bool at_edge) SAMPAN_INLINE_LAMBDA {
        const Index left = width.first + (p * width.step);
        const Vector gradient = load(gradients + (p * channels) + c, count);
        SAMPAN_UNROLL for (int x = 0; x < kSide; ++x) {
          if (at_edge && (left + x < 0 || left + x >= width.input_size)) continue;
          SAMPAN_UNROLL for (int y = 0; y < kSide; ++y) {
            const Vector item = load(rows.starts[y] + ((left + x) * channels) + c, count);
            sums[(y * kSide) + x] = hn::MulAdd(item, gradient, sums[(y * kSide) + x]);
          }
        }
      });
      SAMPAN_UNROLL for (int k = 0; k < kSide * kSide; ++k) {
        if (rows.inside[k / kSide]) add_to(sums[k], d_filters + (k * channels) + c, count);
      }
    });
  }
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
