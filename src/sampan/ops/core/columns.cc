#include "sampan/ops/core/columns.h"

#include <algorithm>

#include "sampan/backend/rows.h"
#include "sampan/base/error.h"
#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

constexpr Traits kRowWise{.row_wise = true, .joins_steps = true};

void copy_columns(const Call& call, Range rows, const Value& from, Index from_offset, Index count,
                  Index to_offset) {
  const Value& to = call.out();
  if (count == 0) return;
  call.backend().rows->copy({from.row(rows.begin) + from_offset, from.width}, rows.size(), count,
                            {to.row(rows.begin) + to_offset, to.width});
}

// Puts input 0 into a row of zeros as wide as input 1, or as `width` without that.
class PlaceOp final : public RangeOp {
 public:
  PlaceOp(Index offset, Index width)
      : RangeOp("place_columns", Split::kRows, {.shape_only = input_bit(1), .joins_steps = true}),
        offset_(offset),
        width_(width) {}

  void shape(Call& call) const override {
    call.out() = call.has(1) ? call.in(1).dense_like() : call.in(0).with_width(width_);
  }

  void run(const Call& call, Range rows) const override {
    call.backend().rows->copy_and_pad(nullptr, 0, rows.size(), call.out().width,
                                      call.out().row(rows.begin));
    copy_columns(call, rows, call.in(0), 0, call.in(0).width, offset_);
  }

 private:
  Index offset_;
  Index width_;
};

class ColumnsOp final : public RangeOp {
 public:
  ColumnsOp(Index offset, Index width)
      : RangeOp("columns", Split::kRows, kRowWise), offset_(offset), width_(width) {}

  void shape(Call& call) const override {
    if (offset_ < 0 || offset_ + width_ > call.in(0).width) {
      throw ModelError(text(call.title(), " takes ", width_, " columns from column ", offset_,
                            " on, but ", call.source(0), " has ", call.in(0).width));
    }
    call.out() = call.in(0).with_width(width_);
  }

  void run(const Call& call, Range rows) const override {
    copy_columns(call, rows, call.in(0), offset_, width_, 0);
  }

  void gradient(Backward& backward) const override {
    const Var x = backward.in(0);
    backward.add(0, emit(std::make_unique<PlaceOp>(offset_, x.width()),
                         {backward.d(0), x.width() == kVaries ? x : Var()},
                         rows_like(backward.d(0), x.width())));
  }
  OpAttributes attributes() const override { return {{"offset", offset_}}; }

 private:
  Index offset_;
  Index width_;
};

// Cuts input 0 into parts shaped like the other inputs.
class SplitOp final : public RangeOp {
 public:
  SplitOp()
      : RangeOp("split_columns", Split::kRows, {.shape_only = ~input_bit(0), .joins_steps = true}) {
  }

  void shape(Call& call) const override {
    for (int i = 1; i < call.input_count(); ++i) call.out(i - 1) = call.in(i).dense_like();
  }

  void run(const Call& call, Range rows) const override {
    const Value& whole = call.in(0);
    const Real* from = whole.row(rows.begin);
    for (const Value* part : call.outputs) {
      call.backend().rows->copy({from, whole.width}, rows.size(), part->width,
                                {part->row(rows.begin), part->width});
      from += part->width;
    }
  }
};

// Of rows side by side, which is along their first axis. Empty unless the other axes agree.
Dims joined_dims(Dims first, const Dims& second) {
  if (first.empty() || first.size() != second.size() ||
      !std::equal(first.begin() + 1, first.end(), second.begin() + 1)) {
    return {};
  }
  first[0] += second[0];
  return first;
}

class ConcatOp final : public RangeOp {
 public:
  ConcatOp() : RangeOp("concat", Split::kRows, kRowWise) {}

  void shape(Call& call) const override {
    call.check_aligned();
    Value& y = call.out();
    y = call.in(0).dense_like();
    for (int i = 1; i < call.input_count(); ++i) {
      const Value& part = call.in(i);
      y.width += part.width;
      y.dims = joined_dims(y.dims, part.dims);
    }
  }

  void run(const Call& call, Range rows) const override {
    Index offset = 0;
    for (const Value* part : call.inputs) {
      copy_columns(call, rows, *part, 0, part->width, offset);
      offset += part->width;
    }
  }

  void gradient(Backward& backward) const override {
    const Var dy = backward.d(0);
    if (backward.out(0).width() != kVaries) {
      for (Index offset = 0, i = 0; i < backward.input_count(); ++i) {
        const Index width = backward.in(static_cast<int>(i)).width();
        backward.add(static_cast<int>(i), columns(dy, offset, width));
        offset += width;
      }
      return;
    }
    std::vector<Var> inputs{dy};
    std::vector<Type> types;
    for (int i = 0; i < backward.input_count(); ++i) {
      inputs.push_back(backward.in(i));
      types.push_back(backward.in(i).type());
    }
    const std::vector<Var> parts = dy.graph->add(std::make_unique<SplitOp>(), inputs, types);
    for (int i = 0; i < backward.input_count(); ++i) backward.add(i, parts[i]);
  }
};

// The index has an entry for each column of the gathered side, and names columns of the other.
class IndexColumnsOp final : public RangeOp {
 public:
  IndexColumnsOp(bool gathers, std::vector<Index> index, Index source_width)
      : RangeOp(gathers ? "gather_columns" : "scatter_columns", Split::kRows, kRowWise),
        gathers_(gathers),
        index_(std::move(index)),
        source_width_(source_width) {
    expect(std::all_of(index_.begin(), index_.end(),
                       [&](Index column) { return column >= 0 && column < source_width_; }),
           "gathered columns exist");
  }

  void shape(Call& call) const override {
    call.check_width(0, gathers_ ? source_width_ : std::ssize(index_));
    call.out() = call.in(0).with_width(gathers_ ? std::ssize(index_) : source_width_);
  }

  void run(const Call& call, Range rows) const override {
    const RowKernels& kernels = *call.backend().rows;
    (gathers_ ? kernels.gather_columns : kernels.scatter_columns)(
        call.in(0).row(rows.begin), call.in(0).width, index_.data(), rows.size(), call.out().width,
        call.out().row(rows.begin));
  }

  void gradient(Backward& backward) const override {
    backward.add(0, emit(std::make_unique<IndexColumnsOp>(!gathers_, index_, source_width_),
                         {backward.d(0)}, rows_like(backward.d(0), backward.in(0).width())));
  }
  OpAttributes attributes() const override { return {{"index", index_}}; }

 private:
  bool gathers_;
  std::vector<Index> index_;
  Index source_width_;
};

}  // namespace

Var columns(Var x, Index offset, Index width) {
  if (offset == 0 && width == x.width()) return x;
  return emit(std::make_unique<ColumnsOp>(offset, width), {x}, rows_like(x, width));
}

Var concat(const std::vector<Var>& parts) {
  if (parts.size() == 1) return parts[0];
  Index width = 0;
  for (const Var& part : parts) {
    width = width == kVaries || part.width() == kVaries ? kVaries : width + part.width();
  }
  const Var y = emit(std::make_unique<ConcatOp>(), parts, rows_like(parts[0], width));
  Dims dims = parts[0].dims();
  for (std::size_t i = 1; i < parts.size(); ++i) dims = joined_dims(dims, parts[i].dims());
  return dims.size() > 1 ? y.with_dims(dims) : y;
}

Var gather_columns(Var x, std::vector<Index> index) {
  const Type type = rows_like(x, std::ssize(index));
  Index width = x.width();
  if (width == kVaries) width = 1 + *std::max_element(index.begin(), index.end());
  return emit(std::make_unique<IndexColumnsOp>(true, std::move(index), width), {x}, type);
}

}  // namespace sampan::ops
