#include "sampan/backend/rows.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "sampan/backend/cpu/tables.h"
#include "sampan/backend/scalar.h"

namespace sampan::cpu {
namespace {

void add_scaled(const Real* in, Real scale, Index width, Real* out) {
  for (Index j = 0; j < width; ++j) out[j] += scale * in[j];
}

void copy(ConstMatrix in, Index rows, Index width, Matrix out) {
  for (Index r = 0; r < rows; ++r) {
    std::copy_n(in.data + (r * in.stride), width, out.data + (r * out.stride));
  }
}

void copy_and_pad(const Real* in, Index kept, Index rows, Index width, Real* out) {
  std::fill_n(std::copy_n(in, kept * width, out), (rows - kept) * width, 0);
}

void gather(const Real* in, const Index* index, Index rows, Index width, Real* out) {
  for (Index r = 0; r < rows; ++r) {
    if (index[r] < 0) {
      std::fill_n(out + (r * width), width, 0);
    } else {
      std::copy_n(in + (index[r] * width), width, out + (r * width));
    }
  }
}

void scatter_add(const Real* in, const Index* index, Index rows, Index width, Real* out) {
  for (Index r = 0; r < rows; ++r) {
    if (index[r] >= 0) add_scaled(in + (r * width), 1, width, out + (index[r] * width));
  }
}

void gather_columns(const Real* in, Index in_width, const Index* index, Index rows, Index out_width,
                    Real* out) {
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < out_width; ++j) out[(r * out_width) + j] = in[(r * in_width) + index[j]];
  }
}

void scatter_columns(const Real* in, Index in_width, const Index* index, Index rows,
                     Index out_width, Real* out) {
  std::fill_n(out, rows * out_width, 0);
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < in_width; ++j) out[(r * out_width) + index[j]] += in[(r * in_width) + j];
  }
}

void segment_sum(Segments segments, const Index* index, const Real* weights, const Real* in,
                 Index width, bool accumulate, Real* out) {
  if (!accumulate) std::fill_n(out, segments.count * width, 0);
  for (Index i = 0; i < segments.count; ++i) {
    for (Index e = segments.starts[i]; e < segments.starts[i + 1]; ++e) {
      const Index row = index == nullptr ? e : index[e];
      if (row < 0) continue;
      add_scaled(in + (row * width), weights == nullptr ? 1 : weights[e], width, out + (i * width));
    }
  }
}

void segment_max(Segments segments, const Real* in, Index width, Real* out, Index* argmax) {
  std::fill_n(out, segments.count * width, 0);
  std::fill_n(argmax, segments.count * width, -1);
  for (Index i = 0; i < segments.count; ++i) {
    for (Index r = segments.starts[i]; r < segments.starts[i + 1]; ++r) {
      for (Index j = 0; j < width; ++j) {
        const Index at = (i * width) + j;
        if (argmax[at] >= 0 && !scalar::beats(in[(r * width) + j], out[at])) continue;
        out[at] = in[(r * width) + j];
        argmax[at] = r;
      }
    }
  }
}

void scatter_argmax(const Real* in, const Index* argmax, Index rows, Index width, Real* out) {
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < width; ++j) {
      const Index winner = argmax[(r * width) + j];
      if (winner >= 0) out[(winner * width) + j] += in[(r * width) + j];
    }
  }
}

void row_sums(const Real* in, Index rows, Index width, Real* out) {
  for (Index r = 0; r < rows; ++r) {
    double sum = 0;
    for (Index j = 0; j < width; ++j) sum += in[(r * width) + j];
    out[r] = static_cast<Real>(sum);
  }
}

void column_sums(ConstMatrix in, Index rows, Index width, Real* out) {
  std::vector<double> sums(width);
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < width; ++j) sums[j] += in.data[(r * in.stride) + j];
  }
  std::transform(sums.begin(), sums.end(), out, [](double sum) { return static_cast<Real>(sum); });
}

void row_maxima(const Real* in, Index rows, Index width, Real* maxima, Index* columns) {
  for (Index r = 0; r < rows; ++r) {
    maxima[r] = 0;
    columns[r] = 0;
    for (Index j = 0; j < width; ++j) {
      if (j > 0 && !scalar::beats(in[(r * width) + j], maxima[r])) continue;
      maxima[r] = in[(r * width) + j];
      columns[r] = j;
    }
  }
}

void misses(const Real* scores, const Index* labels, Index rows, Index width, Index top_k,
            Real* out) {
  for (Index r = 0; r < rows; ++r, scores += width) {
    double better = 0;
    for (Index j = 0; j < width; ++j)
      better += scalar::outranks(scores[j], j, scores[labels[r]], labels[r]);
    out[r] = scalar::missed(better, top_k);
  }
}

// Labels and costs are optional.
void softmax_cross_entropy(const Real* in, const Index* labels, Index rows, Index width, Real floor,
                           Real* out, Real* costs) {
  for (Index r = 0; r < rows; ++r) {
    const Real* x = in + (r * width);
    Real* y = out + (r * width);
    Real largest = -std::numeric_limits<Real>::infinity();
    for (Index j = 0; j < width; ++j) largest = std::max(largest, x[j]);
    if (labels != nullptr) costs[r] = largest - x[labels[r]];
    double sum = 0;
    for (Index j = 0; j < width; ++j) {
      y[j] = std::exp(scalar::at_least(x[j] - largest, floor));
      sum += y[j];
    }
    for (Index j = 0; j < width; ++j) y[j] /= static_cast<Real>(sum);
    if (labels != nullptr) costs[r] += static_cast<Real>(std::log(sum));
  }
}

void softmax(const Real* in, Index rows, Index width, Real floor, Real* out) {
  softmax_cross_entropy(in, nullptr, rows, width, floor, out, nullptr);
}

void softmax_gradient(const Real* y, const Real* dy, Index rows, Index width, Real* dx) {
  for (Index r = 0; r < rows; ++r) {
    const Range row{r * width, (r + 1) * width};
    double dot = 0;
    for (Index at = row.begin; at < row.end; ++at) dot += dy[at] * y[at];
    for (Index at = row.begin; at < row.end; ++at)
      dx[at] = y[at] * (dy[at] - static_cast<Real>(dot));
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
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < width; ++j) {
      dx[(r * width) + j] = scales[r] * (y[(r * width) + j] - scalar::indicator(j == labels[r]));
    }
  }
}

void cross_entropy(const Real* p, const Index* labels, Index rows, Index width, Real* costs) {
  for (Index r = 0; r < rows; ++r) costs[r] = -std::log(p[(r * width) + labels[r]]);
}

void cross_entropy_gradient(const Real* p, const Index* labels, const Real* dy, Index rows,
                            Index width, Real* dx) {
  for (Index r = 0; r < rows; ++r, p += width, dx += width) {
    const Real at_label = -dy[r] / p[labels[r]];
    std::fill_n(dx, width, 0);
    dx[labels[r]] = at_label;
  }
}

void dropout(const Real* in, const RowKeys& keys, Real rate, Index rows, Index width, Real* out) {
  const Index threshold = scalar::dropout_threshold(rate);
  for (Index r = 0; r < rows; ++r, in += width, out += width) {
    const RandomKey key = keys[r];
    for (Index j = 0; j < width; ++j) out[j] = scalar::dropout_draw(key, j) > threshold ? in[j] : 0;
  }
}

}  // namespace

template <>
const RowKernels* reference_kernels() {
  static constexpr RowKernels kKernels{copy,
                                       copy_and_pad,
                                       gather,
                                       scatter_add,
                                       gather_columns,
                                       scatter_columns,
                                       segment_sum,
                                       segment_max,
                                       scatter_argmax,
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
                                       cross_entropy,
                                       cross_entropy_gradient,
                                       dropout};
  return &kKernels;
}

}  // namespace sampan::cpu
