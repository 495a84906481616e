#include "sampan/backend/self_attention.h"

#include <doctest/doctest.h>

#include <array>

#include "compare.h"
#include "sampan/base/error.h"

namespace sampan::test {
namespace {

enum AttentionOption : char { kCausal = 1, kBiased = 2, kDropping = 4, kFewerQueries = 8 };

// Two heads on sequences that begin after some rows which no kernel may touch.
class AttentionCase {
 public:
  AttentionCase(Arena& arena, const std::vector<Index>& lengths, Index head_size, int options) {
    for (const Index length : lengths) {
      key_starts_.push_back(key_starts_.back() + length);
      query_starts_.push_back(query_starts_.back() +
                              ((options & kFewerQueries) != 0 ? (length + 2) / 3 : length));
    }
    const Index queries = query_starts_.back();
    const Index keys = key_starts_.back();
    for (Index sample = 0; sample < std::ssize(lengths); ++sample)
      draws_.push_back(RandomKey().child(sample));
    const Index width = kHeads * head_size;
    all_ = {.queries = {std::ssize(lengths), query_starts_.data()},
            .keys = {std::ssize(lengths), key_starts_.data()},
            .heads = kHeads,
            .head_size = head_size,
            .causal = (options & kCausal) != 0,
            .q = arena.random(queries * width, -2, 2),
            .k = arena.random(keys * width, -2, 2),
            .v = arena.random(keys * width),
            .dropout = (options & kDropping) != 0 ? Real{0.25} : 0};
    y_ = arena.random(queries * width);
    dy_ = arena.random(queries * width);
    d_ = {arena.random(queries * width), arena.random(keys * width), arena.random(keys * width)};
    if ((options & kBiased) == 0) return;
    all_.bias = arena.random(kBiasRows * kHeads);
    all_.bias_rows = kBiasRows;
    all_.buckets = kBuckets;
    d_.bias = arena.random(queries * kBiasRows * kHeads);
  }

  void run(const Backend& backend, Range sequences) const {
    SelfAttention part = all_;
    part.queries = {sequences.size(), query_starts_.data() + sequences.begin};
    part.keys = {sequences.size(), key_starts_.data() + sequences.begin};
    part.dropout_keys = {RandomKey(), part.queries, draws_.data() + sequences.begin};
    backend.self_attention->attend(part, y_);
    backend.self_attention->gradient(part, dy_, d_);
  }

 private:
  static constexpr Index kHeads = 2;
  static constexpr Index kBiasRows = 5;
  static constexpr std::array<Index, 7> kBuckets{2, 1, 1, 0, 3, 3, 4};

  std::vector<Index> query_starts_{2};
  std::vector<Index> key_starts_{3};
  std::vector<RandomKey> draws_;
  SelfAttention all_;
  Real* y_;
  const Real* dy_;
  SelfAttentionGradients d_;
};

void compare_attention(const std::vector<Index>& lengths, Index head_size, int options) {
  compare_with_reference(
      text(lengths.size(), " sequences, heads of ", head_size, ", options ", options), {64, 64},
      [&](const CpuBackend& backend, Arena& arena) {
        AttentionCase(arena, lengths, head_size, options).run(backend, {0, std::ssize(lengths)});
      });
}

TEST_CASE("self-attention gives known means") {
  const std::vector<Index> starts{0, 3};
  const std::vector<Real> zeros(3);
  const std::vector<Real> v{3, 5, 10};
  for (const CpuBackend* backend : cpu_backends()) {
    for (const bool causal : {false, true}) {
      std::vector<Real> y(3);
      backend->self_attention->attend({{1, starts.data()},
                                       {1, starts.data()},
                                       1,
                                       1,
                                       causal,
                                       zeros.data(),
                                       zeros.data(),
                                       v.data()},
                                      y.data());
      const std::vector<double> means{causal ? 3.0 : 6.0, causal ? 4.0 : 6.0, 6};
      for (int i = 0; i < 3; ++i) CHECK(y[i] == doctest::Approx(means[i]));
    }
  }
}

TEST_CASE("self-attention agrees with the reference with every option") {
  for (int options = 0; options < 16; ++options)
    compare_attention({0, 1, 2, 7, 0, 16, 17, 67, 0}, 5, options);
}

TEST_CASE("self-attention agrees with the reference at every head size") {
  for (const Index head_size : {1, 3, 4, 8, 16, 17, 32, 64, 67, 131})
    compare_attention({1, 19, 6}, head_size, head_size % 2 == 0 ? 0 : kCausal | kBiased);
}

TEST_CASE("self-attention agrees with the reference on no rows, and past a block of queries") {
  compare_attention({}, 4, kBiased);
  compare_attention({0, 0}, 4, kBiased | kDropping);
  compare_attention({259}, 2, kCausal | kBiased | kDropping);
}

TEST_CASE("no split of sequences changes the bits of self-attention") {
  const std::vector<Index> lengths{5, 0, 33, 1, 9, 18};
  for (const int options : {0, kCausal | kBiased | kDropping}) {
    check_splits(text("options ", options), std::ssize(lengths),
                 [&](const CpuBackend& backend, Arena& arena, const std::vector<Range>& parts) {
                   const AttentionCase attention(arena, lengths, 6, options);
                   for (const Range part : parts) attention.run(backend, part);
                 });
  }
}

}  // namespace
}  // namespace sampan::test
