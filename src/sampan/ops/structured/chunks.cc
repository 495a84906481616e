#include "sampan/ops/structured/chunks.h"

#include <algorithm>

#include "sampan/graph/op.h"
#include "sampan/ops/registry.h"

namespace sampan::ops {
namespace {

// For each sample, the three numbers of ChunkCounts.
class ChunkCountsOp final : public Op {
 public:
  explicit ChunkCountsOp(ChunkTags tags)
      : Op("chunk_counts", {.differentiable = false}), tags_(std::move(tags)) {}

  void compute(Call& call) const override {
    call.check_aligned();
    for (const int input : {0, 1}) {
      const Value& x = call.in(input);
      call.check_width(input, 1);
      for (Index r = 0; r < x.rows; ++r) call.check_id(input, r, x.ids[r], tags_.outside() + 1);
    }
    const Structure& sequences = *call.in(0).structure;
    call.out() = Value::dense(sequences.collapsed(), 3);
    call.allocate();
    std::vector<Real> counts;
    counts.reserve(call.out().size());
    for (Index sample = 0; sample < sequences.samples(); ++sample) {
      const auto [predicted, actual, correct] =
          tags_.count(call.in(0).ids.data(), call.in(1).ids.data(), sequences.rows_of(sample));
      for (const Index count : {predicted, actual, correct}) {
        counts.push_back(static_cast<Real>(count));
      }
    }
    put_reals(counts, call.out().row(0));
  }

 private:
  ChunkTags tags_;
};

Var chunk_counts(const OpArguments& op) {
  const Index scheme = op.attrs.integer("scheme");
  const Index types = op.attrs.integer("types");
  if (scheme < 0 || scheme >= std::ssize(kChunkSchemes) || types < 1) {
    op.graph.refuse("it has ", types, " types and the scheme ", scheme,
                    ", but needs at least one type, and a scheme from 0 to 3");
  }
  return emit(
      std::make_unique<ChunkCountsOp>(ChunkTags(scheme, types, op.attrs.integers("excluded"))),
      op.inputs, per_sample(op.inputs[0], 3));
}

}  // namespace

ChunkTags::ChunkTags(Index scheme, Index types, std::vector<Index> excluded_types)
    : tags_(kChunkSchemes[scheme].tags), types_(types), excluded_(std::move(excluded_types)) {
  std::ranges::sort(excluded_);
}

ChunkCounts ChunkTags::count(const Index* predicted, const Index* actual, Range rows) const {
  const std::vector<Chunk> found = chunks(predicted, rows);
  const std::vector<Chunk> wanted = chunks(actual, rows);
  const auto is_wanted = [&](const Chunk& one) { return std::ranges::binary_search(wanted, one); };
  return {std::ssize(found), std::ssize(wanted), std::ranges::count_if(found, is_wanted)};
}

bool ChunkTags::continues(Index previous, Index id) const {
  const Index count = std::ssize(tags_);
  const char last_tag = tags_[previous % count];
  const char tag = tags_[id % count];
  return previous / count == id / count && (last_tag == 'B' || last_tag == 'I') &&
         (tag == 'I' || tag == 'E');
}

std::vector<ChunkTags::Chunk> ChunkTags::chunks(const Index* ids, Range rows) const {
  std::vector<Chunk> found;
  for (Index r = rows.begin; r < rows.end; ++r) {
    const Index type = ids[r] / std::ssize(tags_);
    if (type == types_ || std::ranges::binary_search(excluded_, type)) continue;
    if (r > rows.begin && continues(ids[r - 1], ids[r])) {
      ++found.back().end;
    } else {
      found.push_back({r, r + 1, type});
    }
  }
  return found;
}

OpDefinitions chunk_ops() {
  using enum AttributeSpec::Type;
  return {{"chunk_counts",
           {2,
            {{"scheme", kInteger}, {"types", kInteger}, {"excluded", kIntegers}},
            chunk_counts,
            input_bit(0) | input_bit(1)}}};
}

}  // namespace sampan::ops
