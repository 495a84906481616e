#include "sampan/backend/rows.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "sampan/backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sampan/backend/cpu/simd/rows.cc"
#include <hwy/foreach_target.h>

#include "sampan/backend/cpu/simd/dropout-inl.h"
#include "sampan/backend/cpu/simd/math-inl.h"
#include "sampan/backend/cpu/simd/row_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

// Rows narrower than this gain nothing from vectors.
constexpr Index kNarrow = 4;
// How many rows ahead of its use a row of a table is asked for.
constexpr Index kLookAhead = 8;

const RowKernels& reference() { return *reference_kernels<RowKernels>(); }

// Asks for the start of a row; the hardware follows a longer one by itself.
HWY_INLINE void prefetch_row(const Real* table, Index row, Index width) {
  if (row < 0) return;
  for (Index j = 0; j < std::min(width, 8 * kLineItems); j += kLineItems)
    prefetch(table, (row * width) + j);
}

HWY_INLINE void copy_row(const Real* in, Index width, Real* out) {
  if (width == 1) {
    *out = *in;
    return;
  }
  for_each_vector(width, [=](Index j, Index count)
                             SAMPAN_INLINE_LAMBDA { store(load(in + j, count), out + j, count); });
}

void copy(ConstMatrix in, Index rows, Index width, Matrix out) {
  if (in.stride == width && out.stride == width) {
    std::copy_n(in.data, rows * width, out.data);
    return;
  }
  for (Index r = 0; r < rows; ++r)
    copy_row(in.data + (r * in.stride), width, out.data + (r * out.stride));
}

void gather(const Real* in, const Index* index, Index rows, Index width, Real* out) {
  for (Index r = 0; r < rows; ++r) {
    if (r + kLookAhead < rows) prefetch_row(in, index[r + kLookAhead], width);
    if (index[r] < 0) {
      std::fill_n(out + (r * width), width, 0);
    } else {
      copy_row(in + (index[r] * width), width, out + (r * width));
    }
  }
}

void scatter_add(const Real* in, const Index* index, Index rows, Index width, Real* out) {
  if (width < kNarrow) return reference().scatter_add(in, index, rows, width, out);
  for (Index r = 0; r < rows; ++r) {
    if (r + kLookAhead < rows) prefetch_row(out, index[r + kLookAhead], width);
    if (index[r] < 0) continue;
    const Real* from = in + (r * width);
    Real* to = out + (index[r] * width);
    for_each_vector(width, [=](Index j, Index count) SAMPAN_INLINE_LAMBDA {
      add_to(load(from + j, count), to + j, count);
    });
  }
}

// The common case of a table: rows of one or two vectors and no weights. An entry takes only a few
// cycles, so its row must be asked for long before.
template <int kVectors>
void sum_short_rows(Segments segments, const Index* index, const Real* in, Index width, Real* out) {
  constexpr Index kAhead = 48;
  const Index last_lanes = width - ((kVectors - 1) * kLanes);
  const auto lanes = [=](int v) { return v + 1 < kVectors ? kLanes : last_lanes; };
  const Index last = segments.starts[segments.count] - 1;
  for (Index i = 0; i < segments.count; ++i, out += width) {
    const Range segment = segments[i];
    Index e = segment.begin;
    do {
      const bool is_first = e == segment.begin;
      Vector sums[kVectors];
      SAMPAN_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = zeros();
      for (const Index end = std::min(segment.end, e + kSumBand); e < end; ++e) {
        const Index coming = index[std::min(e + kAhead, last)] * width;
        prefetch(in, coming);
        if (kVectors * kLanes > kLineItems) prefetch(in, coming + width - 1);
        if (index[e] < 0) continue;
        SAMPAN_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] +=
            load(in + (index[e] * width) + (v * kLanes), lanes(v));
      }
      SAMPAN_UNROLL for (int v = 0; v < kVectors; ++v) {
        Real* to = out + (v * kLanes);
        store(is_first ? sums[v] : sums[v] + load(to, lanes(v)), to, lanes(v));
      }
    } while (e < segment.end);
  }
}

void segment_sum(Segments segments, const Index* index, const Real* weights, const Real* in,
                 Index width, bool accumulate, Real* out) {
  if (segments.count == 0) return;
  if (index != nullptr && weights == nullptr && !accumulate && width > 0 && width <= 2 * kLanes) {
    return (width <= kLanes ? sum_short_rows<1> : sum_short_rows<2>)(segments, index, in, width,
                                                                     out);
  }
  const RowTerms terms{{in, width}, index, weights};
  for (Index i = 0; i < segments.count; ++i) {
    const Range segment = segments[i];
    if (index != nullptr) {
      const Index end = std::min(segments.starts[segments.count], segment.end + kLookAhead);
      for (Index e = std::max(segment.begin + kLookAhead, end - (4 * kLookAhead)); e < end; ++e)
        prefetch_row(in, index[e], width);
    }
    sum_rows(terms, segment, width, accumulate, out + (i * width));
  }
}

constexpr hn::RebindToSigned<Tag> kOffsetTag;
using Offset = hn::TFromD<hn::RebindToSigned<Tag>>;
constexpr Index kMaxColumns = 256;

// At most kMaxColumns columns of one segment that is not empty. `in` points into row 0.
void max_columns(Range segment, ConstMatrix in, Index columns, Real* out, Index* argmax) {
  std::array<Real, kMaxColumns> maxima;
  std::array<Offset, kMaxColumns> offsets;
  for_each_vector(columns, [&](Index j, Index count) SAMPAN_INLINE_LAMBDA {
    store(load(in.data + (segment.begin * in.stride) + j, count), &maxima[j]);
    hn::StoreU(hn::Zero(kOffsetTag), kOffsetTag, &offsets[j]);
  });
  for (Index r = segment.begin + 1; r < segment.end; ++r) {
    const auto offset = hn::Set(kOffsetTag, static_cast<Offset>(r - segment.begin));
    const Real* row = in.data + (r * in.stride);
    for_each_vector(columns, [&](Index j, Index count) SAMPAN_INLINE_LAMBDA {
      const Vector best = load(&maxima[j]);
      const Vector candidate = load(row + j, count);
      const auto stays = hn::Or(candidate <= best, hn::IsNaN(best));
      store(hn::IfThenElse(stays, best, candidate), &maxima[j]);
      hn::StoreU(hn::IfThenElse(hn::RebindMask(kOffsetTag, stays),
                                hn::LoadU(kOffsetTag, &offsets[j]), offset),
                 kOffsetTag, &offsets[j]);
    });
  }
  std::copy_n(maxima.data(), columns, out);
  for (Index j = 0; j < columns; ++j) argmax[j] = segment.begin + offsets[j];
}

void segment_max(Segments segments, const Real* in, Index width, Real* out, Index* argmax) {
  for (Index i = 0; i < segments.count; ++i, out += width, argmax += width) {
    const Range segment = segments[i];
    if (segment.empty() || segment.size() > std::numeric_limits<Offset>::max()) {
      reference().segment_max({1, segments.starts + i}, in, width, out, argmax);
      continue;
    }
    for (Index j = 0; j < width; j += kMaxColumns)
      max_columns(segment, {in + j, width}, std::min(kMaxColumns, width - j), out + j, argmax + j);
  }
}

void row_sums(const Real* in, Index rows, Index width, Real* out) {
  if (width < kNarrow) return reference().row_sums(in, rows, width, out);
  for (Index r = 0; r < rows; ++r, in += width) {
    out[r] = sum_over<4>(width, [=](Vector sum, Index j, Index count)
                                    SAMPAN_INLINE_LAMBDA { return sum + load(in + j, count); });
  }
}

void column_sums(ConstMatrix in, Index rows, Index width, Real* out) {
  sum_rows({.rows = in}, {0, rows}, width, false, out);
}

// A NaN counts as infinity.
HWY_INLINE Real largest(const Real* row, Index width) {
  const Vector lowest = splat(-Limits::infinity());
  return max_of_lanes(fold<4>(
      {0, width}, lowest,
      [&](Vector best, Index j, Index count) SAMPAN_INLINE_LAMBDA {
        return hn::Max(best, first_lanes(infinite_if_nan(load(row + j, count)), count, lowest));
      },
      [](Vector a, Vector b) SAMPAN_INLINE_LAMBDA { return hn::Max(a, b); }));
}

void row_maxima(const Real* in, Index rows, Index width, Real* maxima, Index* columns) {
  if (width < kNarrow) return reference().row_maxima(in, rows, width, maxima, columns);
  for (Index r = 0; r < rows; ++r, in += width) {
    const Real best = largest(in, width);
    if (best == Limits::infinity()) {
      reference().row_maxima(in, 1, width, maxima + r, columns + r);
      continue;
    }
    for (Index j = 0; j < width; j += kLanes) {
      const Index lane =
          hn::FindFirstTrue(kTag, load(in + j, std::min(kLanes, width - j)) == splat(best));
      if (lane < 0) continue;
      maxima[r] = in[j + lane];
      columns[r] = j + lane;
      break;
    }
  }
}

// Without branches, since nothing predicts which of a few classes wins.
void narrow_misses(const Real* scores, const Index* labels, Index rows, Index width, Real* out) {
  for (Index r = 0; r < rows; ++r, scores += width) {
    const Real own = scores[labels[r]];
    int missed = 0;
    int nans = 0;
    for (Index j = 0; j < width; ++j) {
      missed |= static_cast<int>(scores[j] > own) |
                (static_cast<int>(scores[j] == own) & static_cast<int>(j < labels[r]));
      nans |= static_cast<int>(std::isnan(scores[j]));
    }
    out[r] = nans != 0 ? Limits::quiet_NaN() : static_cast<Real>(missed);
  }
}

void misses(const Real* scores, const Index* labels, Index rows, Index width, Index top_k,
            Real* out) {
  if (top_k != 1) return reference().misses(scores, labels, rows, width, top_k, out);
  if (width < kNarrow) return narrow_misses(scores, labels, rows, width, out);
  for (Index r = 0; r < rows; ++r) {
    Index best = 0;
    row_maxima(scores + (r * width), 1, width, out + r, &best);
    if (!std::isnan(out[r])) out[r] = scalar::indicator(best != labels[r]);
  }
}

HWY_INLINE void scale_row(const Real* in, Real scale, Index width, Real* out) {
  for_each_vector(width, [=](Index j, Index count) SAMPAN_INLINE_LAMBDA {
    store(load(in + j, count) * splat(scale), out + j, count);
  });
}

// With a row in each lane. Labels and costs are optional.
void narrow_softmax(const Real* in, const Index* labels, Index rows, Index width, Real floor,
                    Real* out, Real* costs) {
  // Enough rows that their columns have been stored by the time that they are loaded.
  constexpr Index kBand = 64;
  std::array<std::array<Real, kBand>, kNarrow> columns{};
  std::array<Real, kBand> at_label{};
  for (Index first = 0; first < rows; first += kBand) {
    const Index size = std::min(kBand, rows - first);
    for (Index j = 0; j < width; ++j) {
      for (Index r = 0; r < size; ++r) columns[j][r] = in[((first + r) * width) + j];
    }
    for (Index r = 0; labels != nullptr && r < size; ++r)
      at_label[r] = columns[labels[first + r]][r];
    for_each_vector(size, [&](Index r, Index count) SAMPAN_INLINE_LAMBDA {
      Vector shift = splat(-Limits::infinity());
      for (Index j = 0; j < width; ++j) shift = hn::Max(shift, load(&columns[j][r]));
      Vector sum = zeros();
      Vector lost = zeros();  // by rounding the sum; it is most of a very small cost
      for (Index j = 0; j < width; ++j) {
        const Vector e = exp(at_least(load(&columns[j][r]) - shift, floor));
        store(e, &columns[j][r]);
        lost += hn::Min(sum, e) - ((sum + e) - hn::Max(sum, e));
        sum += e;
      }
      for (Index j = 0; j < width; ++j) store(load(&columns[j][r]) / sum, &columns[j][r]);
      if (labels == nullptr) return;
      store(shift - load(&at_label[r]) + (log(sum) + (lost / sum)), costs + first + r, count);
    });
    for (Index j = 0; j < width; ++j) {
      for (Index r = 0; r < size; ++r) out[((first + r) * width) + j] = columns[j][r];
    }
  }
}

// Labels and costs are optional.
void softmax_cross_entropy(const Real* in, const Index* labels, Index rows, Index width, Real floor,
                           Real* out, Real* costs) {
  if (width < kNarrow) return narrow_softmax(in, labels, rows, width, floor, out, costs);
  // Each pass covers a band of narrow rows, so that their long chains overlap.
  constexpr Index kMaxBand = 16;
  const Index band = std::clamp<Index>(2048 / std::max<Index>(width, 1), 1, kMaxBand);
  std::array<Real, kMaxBand> per_row;
  for (Index first = 0; first < rows; first += band) {
    const Index size = std::min(band, rows - first);
    const Real* x = in + (first * width);
    Real* y = out + (first * width);
    for (Index r = 0; r < size; ++r) per_row[r] = largest(x + (r * width), width);
    for (Index r = 0; r < size; ++r) {
      if (labels != nullptr) costs[first + r] = per_row[r] - x[(r * width) + labels[first + r]];
      const Vector shift = splat(per_row[r]);
      per_row[r] = sum_over<1>(width, [&](Vector sum, Index j, Index count) SAMPAN_INLINE_LAMBDA {
        const Vector shifted =
            first_lanes(load(x + (r * width) + j, count) - shift, count, zeros());
        const Vector floored = at_least(shifted, floor);
        const Vector e = floor >= -kExpBound ? bounded_exp(floored) : exp(floored);
        store(e, y + (r * width) + j, count);
        return sum + first_lanes(e, count, zeros());
      });
    }
    for (Index r = 0; r < size; ++r) {
      scale_row(y + (r * width), 1 / per_row[r], width, y + (r * width));
      if (labels != nullptr) costs[first + r] += std::log(per_row[r]);
    }
  }
}

void softmax(const Real* in, Index rows, Index width, Real floor, Real* out) {
  softmax_cross_entropy(in, nullptr, rows, width, floor, out, nullptr);
}

void softmax_gradient(const Real* y, const Real* dy, Index rows, Index width, Real* dx) {
  if (width < kNarrow) return reference().softmax_gradient(y, dy, rows, width, dx);
  for (Index r = 0; r < rows; ++r, y += width, dy += width, dx += width) {
    const Vector mean = splat(dot(y, dy, width));
    for_each_vector(width, [&](Index j, Index count) SAMPAN_INLINE_LAMBDA {
      store(load(y + j, count) * (load(dy + j, count) - mean), dx + j, count);
    });
  }
}

void segment_softmax(Segments segments, const Real* in, Real floor, Real* out) {
  for (Index i = 0; i < segments.count; ++i) {
    const Range own = segments[i];
    if (!own.empty()) softmax(in + own.begin, 1, own.size(), floor, out + own.begin);
  }
}

void segment_softmax_gradient(Segments segments, const Real* y, const Real* dy, Real* dx) {
  for (Index i = 0; i < segments.count; ++i) {
    const Range own = segments[i];
    softmax_gradient(y + own.begin, dy + own.begin, 1, own.size(), dx + own.begin);
  }
}

void softmax_cross_entropy_gradient(const Real* y, const Index* labels, const Real* scales,
                                    Index rows, Index width, Real* dx) {
  if (width < kNarrow)
    return reference().softmax_cross_entropy_gradient(y, labels, scales, rows, width, dx);
  for (Index r = 0; r < rows; ++r, y += width, dx += width) {
    const bool labelled = labels[r] >= 0 && labels[r] < width;
    const Real at_label = labelled ? y[labels[r]] : 0;
    scale_row(y, scales[r], width, dx);
    if (labelled) dx[labels[r]] = scales[r] * (at_label - 1);
  }
}

void dropout(const Real* in, const RowKeys& keys, Real rate, Index rows, Index width, Real* out) {
  const std::int32_t threshold = scalar::dropout_threshold(rate);
  for (Index r = 0; r < rows; ++r, in += width, out += width) {
    for_each_vector(width, [=, key = keys[r]](Index j, Index count) SAMPAN_INLINE_LAMBDA {
      const Words start = (hn::Iota(kWordsTag, 0) * word(scalar::kHashStep)) +
                          word((static_cast<std::uint64_t>(j) * scalar::kHashStep) + key.bits());
      const auto kept = survivors(kTag, start, word(key.bits() >> 32), threshold);
      store(hn::IfThenElseZero(kept, load(in + j, count)), out + j, count);
    });
  }
}

constexpr RowKernels kKernels{copy,
                              by_reference<RowKernels, &RowKernels::copy_and_pad>,
                              gather,
                              scatter_add,
                              by_reference<RowKernels, &RowKernels::gather_columns>,
                              by_reference<RowKernels, &RowKernels::scatter_columns>,
                              segment_sum,
                              segment_max,
                              by_reference<RowKernels, &RowKernels::scatter_argmax>,
                              row_sums,
                              column_sums,
                              row_maxima,
                              misses,
                              softmax,
                              softmax_gradient,
                              segment_softmax,
                              segment_softmax_gradient,
                              softmax_cross_entropy,
                              softmax_cross_entropy_gradient,
                              by_reference<RowKernels, &RowKernels::cross_entropy>,
                              by_reference<RowKernels, &RowKernels::cross_entropy_gradient>,
                              dropout};

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SAMPAN_EXPORT_KERNELS(RowKernels)
#endif
