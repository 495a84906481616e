#include "sampan/ops/sequence/sequence.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sampan/backend/rows.h"
#include "sampan/base/error.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/require.h"
#include "sampan/ops/sequence/selection.h"
#include "sampan/ops/sparse/table.h"

namespace sampan::ops {
namespace {

using By = Grouping::By;

// The structure with a row for each segment; the index holds the segments' starts, and the end of
// the last.
Selection cut_into_segments(const Structure& source, Grouping grouping) {
  if (grouping.by == By::kSample) {
    return {source.collapsed(), Array<Index>::copy_of(source.starts())};
  }
  if (grouping.by == By::kPart) {
    return {Structure::sequences(source.first_parts(), source.origins()),
            Array<Index>::copy_of(source.inner_starts())};
  }
  std::vector<Index> first_runs{0};
  std::vector<Index> starts;
  for (Index sample = 0; sample < source.samples(); ++sample) {
    const Range rows = source.rows_of(sample);
    const Index rest = grouping.short_window_first ? rows.size() % grouping.stride : 0;
    if (rest > 0) starts.push_back(rows.begin);
    for (Index row = rows.begin + rest; row < rows.end; row += grouping.stride) {
      starts.push_back(row);
    }
    first_runs.push_back(std::ssize(starts));
  }
  starts.push_back(source.rows());
  return {Structure::sequences(std::move(first_runs), source.origins()),
          Array<Index>::copy_of(starts)};
}

Type pooled_type(Var x, Grouping grouping, Index width, Kind kind = Kind::kDense) {
  return grouping.by == By::kSample ? per_sample(x, width, kind) : restructured(x, 1, width, kind);
}

// Reduces each segment of input 0 to a row.
class PoolOp : public RangeOp {
 public:
  PoolOp(std::string_view name, Grouping grouping, Traits traits = {})
      : RangeOp(name, Split::kSamples, traits), grouping_(grouping) {}

  void shape(Call& call) const override {
    Selection segments = cut_into_segments(*call.in(0).structure, grouping_);
    call.index = std::move(segments.index);
    call.out() = Value::dense(std::move(segments.structure), call.in(0).width);
    call.out().dims = call.in(0).dims;
  }

  void run(const Call& call, Range samples) const final {
    const Range rows = call.out().structure->rows_of(samples);
    reduce(call, {rows.size(), call.index.data() + rows.begin}, rows.begin);
  }
  OpAttributes attributes() const override { return {{"stride", grouping_.stride}}; }

 protected:
  Grouping grouping() const { return grouping_; }
  virtual void reduce(const Call& call, Segments segments, Index first_row) const = 0;

 private:
  Grouping grouping_;
};

class SumPoolOp : public PoolOp {
 public:
  explicit SumPoolOp(Grouping grouping) : PoolOp("sum_pool", grouping) {}

  void gradient(Backward& backward) const override {
    backward.add(0, expand(backward.d(0), backward.in(0), grouping()));
  }

 private:
  void reduce(const Call& call, Segments segments, Index first_row) const override {
    call.backend().rows->segment_sum(segments, nullptr, nullptr, call.in(0).row(0),
                                     call.in(0).width, false, call.out().row(first_row));
  }
};

class SegmentLengthsOp final : public PoolOp {
 public:
  SegmentLengthsOp(Grouping grouping, double exponent)
      : PoolOp("segment_lengths", grouping, {.differentiable = false, .shape_only = input_bit(0)}),
        exponent_(exponent) {}

  void shape(Call& call) const override {
    PoolOp::shape(call);
    call.out() = Value::dense(call.out().structure, 1);
  }
  OpAttributes attributes() const override {
    return {{"stride", grouping().stride}, {"exponent", exponent_}};
  }

 private:
  void reduce(const Call& call, Segments segments, Index first_row) const override {
    std::vector<Real> powers(segments.count);
    for (Index i = 0; i < segments.count; ++i) {
      const auto length = static_cast<double>(segments.starts[i + 1] - segments.starts[i]);
      powers[i] = length == 0 ? 0 : static_cast<Real>(std::pow(length, exponent_));
    }
    put_reals(powers, call.out().row(first_row));
  }

  double exponent_;
};

// Turns argmax indices that count from the start of the batch into ones that count from the start
// of their segment, or back. Only the latter stay true when a time-major buffer is cut into steps.
void shift_argmax(Segments segments, Index width, Index sign, const Index* from, Index* to) {
  for (Index i = 0; i < segments.count; ++i) {
    const Index shift = segments.starts[i + 1] > segments.starts[i] ? sign * segments.starts[i] : 0;
    for (Index j = i * width; j < (i + 1) * width; ++j) to[j] = from[j] + shift;
  }
}

// Inputs: the shape of x, the argmax indices, the gradient of the maxima.
class MaxPoolGradientOp final : public RangeOp {
 public:
  explicit MaxPoolGradientOp(Grouping grouping)
      : RangeOp("max_pool_gradient", Split::kSamples, {.shape_only = input_bit(0)}),
        grouping_(grouping) {}

  void shape(Call& call) const override {
    call.index = cut_into_segments(*call.in(0).structure, grouping_).index;
    call.out() = Value::dense(call.in(0).structure, call.in(2).width);
  }

  void run(const Call& call, Range samples) const override {
    const Value& argmax = call.in(1);
    const Value& dx = call.out();
    const Range from = argmax.structure->rows_of(samples);
    const Range to = dx.structure->rows_of(samples);
    const Array<Index> rows(from.size() * dx.width);
    shift_argmax({from.size(), call.index.data() + from.begin}, dx.width, 1,
                 argmax.ids.data() + (from.begin * dx.width), rows.data());
    fill_reals(dx.row(to.begin), to.size() * dx.width, 0);
    call.backend().rows->scatter_argmax(call.in(2).row(from.begin), rows.data(), from.size(),
                                        dx.width, dx.row(0));
  }

 private:
  Grouping grouping_;
};

// Outputs: the maxima or, if `gives_rows`, the rows that have them; and the argmax indices.
class MaxPoolOp final : public PoolOp {
 public:
  MaxPoolOp(Grouping grouping, bool gives_rows)
      : PoolOp(gives_rows ? "argmax_pool" : "max_pool", grouping,
               {.per_step = gives_rows, .differentiable = !gives_rows, .host_memory = gives_rows}),
        gives_rows_(gives_rows) {}

  void shape(Call& call) const override {
    PoolOp::shape(call);
    call.out(1) = Value::id_column(call.out().structure, call.out().width);
  }

  void gradient(Backward& backward) const override {
    const Var x = backward.in(0);
    backward.add(0, emit(std::make_unique<MaxPoolGradientOp>(grouping()),
                         {x.layout(), backward.out(1), backward.d(0)}, x.type()));
  }

 private:
  void reduce(const Call& call, Segments segments, Index first_row) const override {
    const Index width = call.out().width;
    Real* out = call.out().row(first_row);
    Index* argmax = call.out(1).ids.data() + (first_row * width);
    call.backend().rows->segment_max(segments, call.in(0).row(0), width, out, argmax);
    if (gives_rows_) {
      call.check_no_nan(0, {segments.starts[0], segments.starts[segments.count]});
      std::transform(argmax, argmax + (segments.count * width), out,
                     [](Index row) { return static_cast<Real>(row); });
    }
    shift_argmax(segments, width, -1, argmax, argmax);
  }

  bool gives_rows_;
};

Var emit_max_pool(Var x, Grouping grouping, bool gives_rows) {
  return x.graph->add(
      std::make_unique<MaxPoolOp>(grouping, gives_rows), {x},
      {pooled_type(x, grouping, x.width()), pooled_type(x, grouping, x.width(), Kind::kIds)})[0];
}

Var end_row(Var x, Grouping grouping, bool last) {
  const auto choose = [grouping, last](const Call& call) {
    const Selection segments = cut_into_segments(*call.in(0).structure, grouping);
    const Array<Index> index(segments.structure->rows());
    for (Index i = 0; i < index.size(); ++i) {
      index[i] = last ? segments.index[i + 1] - 1 : segments.index[i];
      if (segments.index[i] == segments.index[i + 1]) index[i] = -1;
    }
    return Selection{segments.structure, index};
  };
  return select_rows(x, {}, pooled_type(x, grouping, x.width(), x.kind()),
                     {.choose = choose,
                      .takes_first_rows = !last && grouping.by == By::kSample,
                      .takes_last_rows = last && grouping.by == By::kSample,
                      .name = last ? "last_row" : "first_row",
                      .attributes = {{"stride", grouping.stride}}});
}

void check_one_row_for_each_segment(const Call& call, const Structure& segments) {
  const Structure& x = *call.in(0).structure;
  call.check_same_samples(0, 1);
  for (Index sample = 0; sample < x.samples(); ++sample) {
    if (x.first_row(sample + 1) == segments.first_row(sample + 1)) continue;
    throw DataError(text(call.title(), ": in sample ", x.origin(sample).sample, ", ",
                         call.source(0), " has ", x.rows_of(sample).size(), " rows, but must have ",
                         segments.rows_of(sample).size(), ", one for each sequence of ",
                         call.source(1)));
  }
}

// The rows of input 0 at their places among those of input 1, with zeros at the others.
Selection leave_room(const Call& call, bool before) {
  call.check_same_samples(0, 1);
  const Structure& own = *call.in(0).structure;
  const Structure& other = *call.in(1).structure;
  const auto index = Array<Index>::filled(own.rows() + other.rows(), -1);
  std::vector<Index> starts{0};
  for (Index sample = 0; sample < own.samples(); ++sample) {
    const Range rows = own.rows_of(sample);
    const Index room = other.rows_of(sample).size();
    Index* first = index.data() + starts.back() + (before ? room : 0);
    std::iota(first, first + rows.size(), rows.begin);
    starts.push_back(starts.back() + rows.size() + room);
  }
  return {Structure::sequences(std::move(starts), own.origins()), index};
}

// Calls each(place in the result, position, the sample's rows) for every position of every window.
template <class Function>
void for_each_position(const Structure& x, Range samples, Range window, const Function& each) {
  for (Index sample = samples.begin; sample < samples.end; ++sample) {
    const Range rows = x.rows_of(sample);
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index j = 0; j < window.size(); ++j) {
        each((row * window.size()) + j, row + window.begin + j, rows);
      }
    }
  }
}

// For each position of a window, its row of the padding, or -1 inside the sequence.
class PaddingIdsOp final : public RangeOp {
 public:
  explicit PaddingIdsOp(Range window)
      : RangeOp("padding_ids", Split::kSamples,
                {.differentiable = false, .shape_only = input_bit(0)}),
        window_(window) {}

  void shape(Call& call) const override {
    call.out() = Value::id_column(call.in(0).structure, window_.size());
  }

  void run(const Call& call, Range samples) const override {
    const Index before = std::max<Index>(0, -window_.begin);
    const Array<Index>& ids = call.out().ids;
    for_each_position(*call.in(0).structure, samples, window_, [&](Index i, Index at, Range rows) {
      ids[i] = -1;
      if (at < rows.begin) ids[i] = before + at - rows.begin;
      if (at >= rows.end) ids[i] = before + at - rows.end;
    });
  }
  OpAttributes attributes() const override { return {{"start", window_.begin}}; }

 private:
  Range window_;
};

}  // namespace

Var sum_pool(Var x, Grouping grouping) {
  auto op = grouping.by == By::kSample ? std::make_unique<Tagged<SumSamples, SumPoolOp>>(grouping)
                                       : std::make_unique<SumPoolOp>(grouping);
  return emit(std::move(op), {x}, pooled_type(x, grouping, x.width()));
}

Var segment_lengths(Var x, Grouping grouping, double exponent) {
  return emit(std::make_unique<SegmentLengthsOp>(grouping, exponent), {x.layout()},
              pooled_type(x, grouping, 1));
}

Var max_pool(Var x, Grouping grouping) { return emit_max_pool(x, grouping, false); }

Var max_pool_rows(Var x, Grouping grouping) { return emit_max_pool(x, grouping, true); }

Var first_row(Var x, Grouping grouping) { return end_row(x, grouping, false); }

Var last_row(Var x, Grouping grouping) { return end_row(x, grouping, true); }

Var expand(Var x, Var like, Grouping grouping) {
  const auto choose = [grouping](const Call& call) {
    const Selection segments = cut_into_segments(*call.in(1).structure, grouping);
    check_one_row_for_each_segment(call, *segments.structure);
    const Array<Index> index(call.in(1).rows);
    for (Index i = 0; i < segments.structure->rows(); ++i) {
      std::fill(index.data() + segments.index[i], index.data() + segments.index[i + 1], i);
    }
    return Selection{call.in(1).structure, index};
  };
  return select_rows(
      x, {like}, rows_like(like, x.width(), x.kind()),
      {.choose = choose, .expands_samples = grouping.by == By::kSample, .name = "expand"});
}

Var concat_sequences(Var a, Var b) {
  const auto spaced = [](Var x, Var other, bool before) {
    return select_rows(x, {other}, restructured(x, 1, x.width()),
                       {.choose = [before](const Call& call) { return leave_room(call, before); },
                        .name = "pad_sequences",
                        .attributes = {{"before", before}}});
  };
  const auto [first, second] = equally_wide(a, b);
  return spaced(first, second, false) + spaced(second, first, true);
}

Var context_window(Var x, Index start, Index length, Var padding) {
  const Range window{start, start + length};
  const auto choose = [window](const Call& call) {
    const Structure& source = *call.in(0).structure;
    const Array<Index> index(checked_product(source.rows(), window.size()));
    for_each_position(source, {0, source.samples()}, window, [&](Index i, Index at, Range rows) {
      index[i] = at >= rows.begin && at < rows.end ? at : -1;
    });
    return Selection{call.in(0).structure, index};
  };
  const Var inside =
      select_rows(x, {}, rows_like(x, x.width() == kVaries ? kVaries : x.width() * length),
                  {.choose = choose,
                   .pieces = length,
                   .name = "context_window",
                   .attributes = {{"start", start}}});
  if (!padding) return inside;
  const Var ids =
      emit(std::make_unique<PaddingIdsOp>(window), {x.layout()}, rows_like(x, length, Kind::kIds));
  const auto [own, padded] = equally_wide(inside, lookup(ids, padding));
  return own + padded;
}

}  // namespace sampan::ops
