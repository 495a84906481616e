#include "sampan/ops/sequence/slices.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sampan/backend/scalar.h"
#include "sampan/base/error.h"
#include "sampan/ops/core/graph_io.h"
#include "sampan/ops/sequence/selection.h"

namespace sampan::ops {
namespace {

// Of the samples that one sample is cut into.
Origin piece_origin(const Structure& source, Index sample, Index piece) {
  const Origin whole = source.origin(sample);
  return {whole.sample, whole.key.child(piece)};
}

OriginsPtr shared(std::vector<Origin> origins) {
  return std::make_shared<const std::vector<Origin>>(std::move(origins));
}

StructurePtr row_per_sequence(const Structure& source) {
  if (source.level() == 1) return source.collapsed();
  std::vector<Origin> origins;
  for (Index sample = 0; sample < source.samples(); ++sample) {
    const Index parts = source.inner_of({sample, sample + 1}).size();
    for (Index i = 0; i < parts; ++i) origins.push_back(piece_origin(source, sample, i));
  }
  const Index count = std::ssize(origins);
  return Structure::flat(count, shared(std::move(origins)));
}

Range inner_rows(const Structure& structure, Index sequence) {
  return {structure.inner_starts()[sequence], structure.inner_starts()[sequence + 1]};
}

class BestPositionsOp final : public RangeOp {
 public:
  BestPositionsOp(Index count, bool nested)
      : RangeOp("best_positions", Split::kSamples,
                {.per_step = nested, .differentiable = false, .host_memory = true}),
        count_(count) {}

  void shape(Call& call) const override {
    call.check_width(0, 1);
    call.out() = Value::dense(row_per_sequence(*call.in(0).structure), count_);
  }

  void run(const Call& call, Range sequences) const override {
    std::vector<Index> order;
    for (Index i = sequences.begin; i < sequences.end; ++i) {
      const Range rows = inner_rows(*call.in(0).structure, i);
      call.check_no_nan(0, rows);
      const Real* scores = call.in(0).row(rows.begin);
      const Index found = std::min(count_, rows.size());
      order.resize(rows.size());
      std::iota(order.begin(), order.end(), 0);
      std::partial_sort(order.begin(), order.begin() + found, order.end(), [&](Index a, Index b) {
        return a < b ? !scalar::beats(scores[b], scores[a]) : scalar::beats(scores[a], scores[b]);
      });
      Real* out = call.out().row(i);
      for (Index k = 0; k < count_; ++k) out[k] = k < found ? exactly(call, order[k]) : -1;
    }
  }

 private:
  static Real exactly(const Call& call, Index position) {
    const auto number = static_cast<Real>(position);
    if (static_cast<Index>(number) == position) return number;
    throw DataError(text(call.title(), " found the position ", position,
                         ", but its numbers hold positions only up to 16777216 exactly"));
  }

  Index count_;
};

// Collects ranges of rows.
class RowSegments {
 public:
  void add(Range rows) {
    runs_.push_back(rows);
    starts_.push_back(starts_.back() + rows.size());
  }

  Index count() const { return std::ssize(runs_); }
  const std::vector<Index>& starts() const { return starts_; }

  Selection as(StructurePtr structure) const {
    const Array<Index> index(starts_.back());
    for (Index i = 0; i < count(); ++i) {
      std::iota(index.data() + starts_[i], index.data() + starts_[i + 1], runs_[i].begin);
    }
    return {std::move(structure), index};
  }

 private:
  std::vector<Range> runs_;
  std::vector<Index> starts_{0};
};

double number_at(const Value& value, Index row, Index column) {
  return value.kind == Kind::kIds ? static_cast<double>(value.ids[row]) : value.row(row)[column];
}

bool ends_list(const Call& call, int input, Index row, Index column) {
  return call.has(input) &&
         (column == call.in(input).width || number_at(call.in(input), row, column) == -1);
}

Selection chosen_parts(const Call& call) {
  const Structure& source = *call.in(0).structure;
  check_row_per_sample(call, 1, 0);
  RowSegments runs;
  std::vector<Index> first_parts{0};
  for (Index sample = 0; sample < source.samples(); ++sample) {
    const Range parts = source.inner_of({sample, sample + 1});
    for (Index k = 0; !ends_list(call, 1, sample, k); ++k) {
      const Index part = read_position(call, 1, sample, k, 0, parts.size() - 1, "sub-sequence");
      runs.add(inner_rows(source, parts.begin + part));
    }
    first_parts.push_back(runs.count());
  }
  return runs.as(Structure::nested(std::move(first_parts), runs.starts(), source.origins()));
}

constexpr int kStarts = 1, kEnds = 2;

void add_slices(const Call& call, Index sequence, RowSegments& runs) {
  const Range rows = inner_rows(*call.in(0).structure, sequence);
  const Index last = rows.size() - 1;
  for (Index k = 0; !ends_list(call, kStarts, sequence, k) && !ends_list(call, kEnds, sequence, k);
       ++k) {
    const Index start =
        call.has(kStarts) ? read_position(call, kStarts, sequence, k, 0, last, "start") : 0;
    const Index end =
        call.has(kEnds) ? read_position(call, kEnds, sequence, k, start, last, "end") : last;
    runs.add({rows.begin + start, rows.begin + end + 1});
  }
}

Selection chosen_slices(const Call& call) {
  const Structure& source = *call.in(0).structure;
  if (call.has(kStarts)) check_row_per_sequence(call, kStarts, 0);
  if (call.has(kEnds)) check_row_per_sequence(call, kEnds, 0);
  if (call.has(kStarts) && call.has(kEnds)) call.check_width(kEnds, call.in(kStarts).width);
  RowSegments runs;
  std::vector<Index> first_parts{0};
  std::vector<Origin> origins;
  for (Index sample = 0; sample < source.samples(); ++sample) {
    const Range sequences = source.inner_of({sample, sample + 1});
    for (Index i = sequences.begin; i < sequences.end; ++i) add_slices(call, i, runs);
    for (Index k = 0; k < runs.count() - first_parts.back(); ++k) {
      origins.push_back(piece_origin(source, sample, k));
    }
    first_parts.push_back(runs.count());
  }
  return runs.as(source.level() == 1
                     ? Structure::sequences(runs.starts(), shared(std::move(origins)))
                     : Structure::nested(std::move(first_parts), runs.starts(), source.origins()));
}

Selection chosen_sub_sequences(const Call& call) {
  const Structure& source = *call.in(0).structure;
  check_row_per_sample(call, 1, 0);
  check_row_per_sample(call, 2, 0);
  RowSegments runs;
  for (Index sample = 0; sample < source.samples(); ++sample) {
    const Range rows = source.rows_of(sample);
    const Index offset = read_position(call, 1, sample, 0, 0, rows.size(), "offset");
    const Index size = read_position(call, 2, sample, 0, 0, rows.size() - offset, "size");
    runs.add({rows.begin + offset, rows.begin + offset + size});
  }
  return runs.as(Structure::sequences(runs.starts(), source.origins()));
}

Var cut(Var x, std::vector<Var> guides, int level, Selection (*choose)(const Call&),
        bool changes_samples) {
  for (Var& guide : guides) guide = guide ? stop_gradient(guide) : guide;
  return select_rows(x, guides, restructured(x, level, x.width(), x.kind()),
                     {.choose = choose, .reads_guides = true, .changes_samples = changes_samples});
}

}  // namespace

Var best_positions(Var scores, Index count) {
  return emit(std::make_unique<BestPositionsOp>(count, scores.level() == 2), {scores},
              scores.level() == 2 ? restructured(scores, 0, count) : per_sample(scores, count));
}

Var choose_parts(Var x, Var positions) { return cut(x, {positions}, 2, chosen_parts, false); }

Var slices(Var x, Var starts, Var ends) {
  return cut(x, {starts, ends}, x.level(), chosen_slices, x.level() == 1);
}

Var sub_sequences(Var x, Var offsets, Var sizes) {
  return cut(x, {offsets, sizes}, 1, chosen_sub_sequences, false);
}

void check_row_per_sequence(const Call& call, int input, int sequences) {
  const Structure& source = *call.in(sequences).structure;
  if (source.level() == 1) {
    check_row_per_sample(call, input, sequences);
    return;
  }
  const Structure& given = *call.in(input).structure;
  const auto check = [&](Index rows, Index parts, const std::string& place) {
    if (rows == parts) return;
    throw DataError(text(call.title(), " needs a row of ", call.source(input),
                         " for each sub-sequence of ", call.source(sequences), ", but ", place,
                         " has ", rows, " rows for ", parts, " sub-sequences"));
  };
  if (given.level() > 0 && given.samples() == source.samples()) {
    for (Index sample = 0; sample < source.samples(); ++sample) {
      const Index parts = source.inner_of({sample, sample + 1}).size();
      if (given.rows_of(sample).size() == parts) continue;
      check(given.rows_of(sample).size(), parts, text("sample ", source.origin(sample).sample));
    }
  }
  check(given.rows(), source.first_parts().back(), "the batch");
}

void check_row_per_sample(const Call& call, int input, int samples) {
  call.check_same_samples(samples, input);
  const Structure& given = *call.in(input).structure;
  for (Index sample = 0; sample < given.samples(); ++sample) {
    if (given.rows_of(sample).size() == 1) continue;
    throw DataError(text(call.source(input), ", sample ", given.origin(sample).sample, ": got ",
                         given.rows_of(sample).size(), " rows, but ", call.title(),
                         " needs one for each sample"));
  }
}

Index read_position(const Call& call, int input, Index row, Index column, Index lowest,
                    Index highest, const char* what) {
  const double number = number_at(call.in(input), row, column);
  if (number >= static_cast<double>(lowest) && number <= static_cast<double>(highest) &&
      number == std::floor(number)) {
    return static_cast<Index>(number);
  }
  throw DataError(text(
      call.source(input), ", sample ", call.in(input).batch_sample(row), ": got the ", what, " ",
      number, ", but ", call.title(),
      highest < lowest ? std::string(" has an empty sequence there")
                       : text(" accepts whole numbers from ", lowest, " to ", highest, " there")));
}

}  // namespace sampan::ops
