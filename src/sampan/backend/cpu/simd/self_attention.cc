// Self-attention on a panel of queries at a time, with one query in each lane. The scores are then
// [keys][kPanelWidth], so the softmax needs no sums across lanes, both matmuls fill their tiles at
// any head size, and k and v are read in place.

#include <array>
#include <numbers>

#include "sampan/backend/cpu/microkernels.h"
#include "sampan/backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sampan/backend/cpu/simd/self_attention.cc"
#include <hwy/foreach_target.h>

#include "sampan/backend/cpu/simd/dropout-inl.h"
#include "sampan/backend/cpu/simd/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

constexpr Real kLog2E = std::numbers::log2e_v<Real>;

Index padded(Index head_size) { return divide_up(head_size, kPanelWidth) * kPanelWidth; }

Index scratch_size(Index keys, Index head_size) {
  return (((2 * keys) + padded(head_size) + 1) * kPanelWidth) + keys;
}

// out = a * panels + addend, where a has `rows` rows.
HWY_INLINE void multiply_rows(Index rows, const TileFactors& factors, const TileResult& result) {
  multiply_strips(Strips({0, rows}), factors, result);
}

// One head of up to kPanelWidth queries of one sequence.
class QueryPanel {
 public:
  QueryPanel(const SelfAttention& all, Index sequence, Index head, Range queries, Real* scratch)
      : all_(all),
        head_(head),
        queries_(queries),
        first_row_(all.queries[sequence].begin + queries.begin),
        lanes_(divide_up(queries.size(), kLanes) * kLanes),
        keys_(all.causal ? queries.end : all.keys[sequence].size()),
        width_(all.width()),
        query_start_((first_row_ * width_) + (head * all.head_size)),
        key_start_((all.keys[sequence].begin * width_) + (head * all.head_size)),
        panel_(scratch),
        weights_(panel_ + (padded(all.head_size) * kPanelWidth)),
        d_scores_(weights_ + (keys_ * kPanelWidth)),
        bias_line_(d_scores_ + (keys_ * kPanelWidth)) {}

  void attend(Real* y) {
    find_weights();
    if (all_.dropout > 0) drop(weights_);
    sum_keys(all_.v, weights_, y);
  }

  void gradient(const Real* dy, const SelfAttentionGradients& d) {
    find_weights();
    dot_keys(all_.v, dy, 1, d_scores_);
    if (all_.dropout > 0) drop(d_scores_);
    softmax_gradient();
    if (all_.dropout > 0) drop(weights_);
    add_to_keys(weights_, dy, 1, d.v);
    add_to_keys(d_scores_, all_.q, all_.scale(), d.k);
    factors_.fill(all_.scale());
    sum_keys(all_.k, d_scores_, d.q);
    if (d.bias != nullptr) add_to_bias(d.bias);
  }

 private:
  // out[key][query] = scale * keys[key] . rows[query]
  void dot_keys(const Real* keys, const Real* rows, Real scale, Real* out) const {
    for (Index lane = 0; lane < lanes_; lane += kLanes) {
      const Real* const from = rows + query_start_ + (lane * width_);
      const Index height = queries_.size() - lane;
      for_each_vector(all_.head_size, [&](Index j, Index count) SAMPAN_INLINE_LAMBDA {
        Vector square[kLanes];
        SAMPAN_UNROLL for (int r = 0; r < kLanes; ++r) {
          square[r] = r < height ? load(from + (r * width_) + j, count) * splat(scale) : zeros();
        }
        transpose_vectors(square);
        SAMPAN_UNROLL for (int r = 0; r < kLanes; ++r)
            store(square[r], panel_ + ((j + r) * kPanelWidth) + lane);
      });
    }
    multiply_rows(
        keys_,
        {.a = keys + key_start_, .row_stride = width_, .weights = panel_, .inner = all_.head_size},
        {.columns = lanes_, .out = {out, kPanelWidth}});
  }

  // rows[query] = factors_[query] * the sum of weights[key][query] * keys[key]
  void sum_keys(const Real* keys, const Real* weights, Real* rows) const {
    multiply_rows(all_.head_size,
                  {.a = keys + key_start_,
                   .row_stride = 1,
                   .k_stride = width_,
                   .weights = weights,
                   .inner = keys_},
                  {.columns = lanes_, .out = {panel_, kPanelWidth}});
    for (Index lane = 0; lane < lanes_; lane += kLanes) {
      Real* const to = rows + query_start_ + (lane * width_);
      const Index height = queries_.size() - lane;
      const Vector factor = load(&factors_[lane]);
      for_each_vector(all_.head_size, [&](Index j, Index count) SAMPAN_INLINE_LAMBDA {
        Vector square[kLanes];
        SAMPAN_UNROLL for (int r = 0; r < kLanes; ++r) square[r] =
            load(panel_ + ((j + r) * kPanelWidth) + lane) * factor;
        transpose_vectors(square);
        SAMPAN_UNROLL for (int r = 0; r < kLanes; ++r) {
          if (r < height) store(square[r], to + (r * width_) + j, count);
        }
      });
    }
  }

  // keys[key] += scale * the sum of weights[key][query] * rows[query]
  void add_to_keys(const Real* weights, const Real* rows, Real scale, Real* keys) const {
    const Index panel_stride = queries_.size() * kPanelWidth;
    for (Index r = 0; r < queries_.size(); ++r) {
      for_each_vector(all_.head_size, [&](Index j, Index count) SAMPAN_INLINE_LAMBDA {
        store(load(rows + query_start_ + (r * width_) + j, count) * splat(scale),
              panel_ + (j / kPanelWidth * panel_stride) + (r * kPanelWidth) + (j % kPanelWidth));
      });
    }
    multiply_rows(keys_,
                  {.a = weights,
                   .row_stride = kPanelWidth,
                   .weights = panel_,
                   .panel_stride = panel_stride,
                   .inner = queries_.size()},
                  {.columns = all_.head_size,
                   .addend = {keys + key_start_, width_},
                   .out = {keys + key_start_, width_}});
  }

  // Sets weights_ times factors_ to the softmax. The scores are in bits, so that it takes powers
  // of 2.
  void find_weights() {
    dot_keys(all_.k, all_.q, all_.scale() * kLog2E, weights_);
    if (all_.bias != nullptr) add_bias();
    for (Index key = queries_.begin + 1; all_.causal && key < keys_; ++key) {
      std::fill_n(weights_ + (key * kPanelWidth), key - queries_.begin, -Limits::infinity());
    }
    const Index keys = keys_;
    for (Index lane = 0; lane < lanes_; lane += kLanes) {
      Real* const column = weights_ + lane;
      // As if a key were a vector of a row, so that fold can keep several maxima.
      const Vector largest = fold<4>(
          {0, keys * kLanes}, splat(-Limits::infinity()),
          [=](Vector most, Index j, Index)
              SAMPAN_INLINE_LAMBDA { return hn::Max(most, load(column + (j * kPanelVectors))); },
          [](Vector a, Vector b) SAMPAN_INLINE_LAMBDA { return hn::Max(a, b); });
      Vector sum = zeros();
      for (Real* score = column; score < column + (keys * kPanelWidth); score += kPanelWidth) {
        const Vector weight = bounded_exp2(at_least(load(score) - largest, -kExponentBias));
        store(weight, score);
        sum += weight;
      }
      store(splat(1) / sum, &factors_[lane]);
    }
  }

  // The bias is the same along each diagonal, so each key's is a part of one line.
  void add_bias() const {
    for (Index i = 0; i < keys_ + lanes_ - 1; ++i) {
      bias_line_[i] =
          kLog2E * all_.bias[(all_.bucket(keys_ - 1 - i - queries_.begin) * all_.heads) + head_];
    }
    for (Index key = 0; key < keys_; ++key) {
      for (Index lane = 0; lane < lanes_; lane += kLanes) {
        add_to(load(bias_line_ + (keys_ - 1 - key) + lane), weights_ + (key * kPanelWidth) + lane,
               kLanes);
      }
    }
  }

  void drop(Real* matrix) const {
    std::array<std::uint32_t, kPanelWidth> lower{};
    std::array<std::uint32_t, kPanelWidth> upper{};
    for (Index r = 0; r < queries_.size(); ++r) {
      const std::uint64_t bits = all_.dropout_keys[first_row_ - all_.queries.starts[0] + r].bits();
      lower[r] = static_cast<std::uint32_t>(bits);
      upper[r] = bits >> 32;
    }
    const std::int32_t threshold = scalar::dropout_threshold(all_.dropout);
    const Vector scale = splat(1 / (1 - all_.dropout));
    for (Index key = 0; key < keys_; ++key) {
      const Words column =
          word(static_cast<std::uint64_t>((key * all_.heads) + head_) * scalar::kHashStep);
      for (Index lane = 0; lane < lanes_; lane += kLanes) {
        const auto kept = survivors(kTag, column + hn::LoadU(kWordsTag, &lower[lane]),
                                    hn::LoadU(kWordsTag, &upper[lane]), threshold);
        Real* const items = matrix + (key * kPanelWidth) + lane;
        store(hn::IfThenElseZero(kept, load(items) * scale), items);
      }
    }
  }

  // Makes weights_ the softmax itself, and turns its gradient into that of the scores.
  void softmax_gradient() const {
    for (Index lane = 0; lane < lanes_; lane += kLanes) {
      Vector mean = zeros();
      for (Index i = lane; i < keys_ * kPanelWidth; i += kPanelWidth) {
        const Vector weight = load(weights_ + i) * load(&factors_[lane]);
        store(weight, weights_ + i);
        mean = hn::MulAdd(weight, load(d_scores_ + i), mean);
      }
      for (Index i = lane; i < keys_ * kPanelWidth; i += kPanelWidth) {
        store(load(weights_ + i) * (load(d_scores_ + i) - mean), d_scores_ + i);
      }
    }
  }

  void add_to_bias(Real* d_bias) const {
    for (Index r = 0; r < queries_.size(); ++r) {
      Real* const own = d_bias + ((first_row_ + r) * all_.bias_rows * all_.heads) + head_;
      for (Index key = 0; key < keys_; ++key) {
        own[all_.bucket(key - queries_.begin - r) * all_.heads] +=
            d_scores_[(key * kPanelWidth) + r];
      }
    }
  }

  const SelfAttention& all_;
  Index head_;
  Range queries_;  // positions in the sequence
  Index first_row_;
  Index lanes_;  // the queries, rounded up to whole vectors
  Index keys_;   // those that any of the queries sees
  Index width_;
  // Where the head's columns begin in the first query's row, and in the first key's.
  Index query_start_;
  Index key_start_;
  Real* panel_;  // the queries' rows, as a matmul takes or gives them
  Real* weights_;
  Real* d_scores_;
  Real* bias_line_;
  std::array<Real, kPanelWidth> factors_;
};

void attend(const SelfAttention& all, Index sequence, Index head, Range queries, Real* scratch,
            Real* y) {
  for (Index first = queries.begin; first < queries.end; first += kPanelWidth) {
    QueryPanel(all, sequence, head, {first, std::min(queries.end, first + kPanelWidth)}, scratch)
        .attend(y);
  }
}

void gradient(const SelfAttention& all, Index sequence, Index head, const Real* dy, Real* scratch,
              const SelfAttentionGradients& d) {
  const Index queries = all.queries[sequence].size();
  for (Index first = 0; first < queries; first += kPanelWidth) {
    QueryPanel(all, sequence, head, {first, std::min(queries, first + kPanelWidth)}, scratch)
        .gradient(dy, d);
  }
}

constexpr SelfAttentionMicrokernels kKernels{scratch_size, attend, gradient};

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SAMPAN_EXPORT_KERNELS(SelfAttentionMicrokernels)
#endif
