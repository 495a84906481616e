#include <unordered_set>
#include <utility>

#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/tables.h"
#include "sampan/backend/scalar_update.h"

namespace sampan::cuda {
namespace {

struct UpdateViews {
  UpdateViews(const UpdateArrays& arrays)
      : weights(arrays.weights),
        gradient(arrays.gradient),
        velocity(arrays.velocity),
        first(arrays.first),
        second(arrays.second) {}

  Out weights;
  In gradient;
  Out velocity;
  Out first;
  Out second;
};

// A block takes at most this many elements of one span or array.
constexpr Index kChunk = 2048;

// The last of `count` items whose first chunk is not after this one.
template <class Item>
constexpr Index owner_of(View<Item> items, Index count, Index chunk) {
  Index low = 0;
  for (Index high = count; high - low > 1;) {
    const Index middle = (low + high) / 2;
    (items[middle].first_chunk <= chunk ? low : high) = middle;
  }
  return low;
}

// One call of a kernel of this file.
struct UpdateCall {
  enum class Kind : char { kUpdate, kTable, kDecay, kCopy, kAverage, kSums };

  Kind kind;
  UpdateViews arrays;  // the last three kinds read the gradient
  UpdateStep step;
  Index first_row = 0;  // of a table's gradient, in the list of all
  Index rows = 0;
  Index width = 0;
  View<double> sums;
  double factor = 0;

  SAMPAN_SHARED void run(const UpdateSpan& span, Ids all_rows, Index i) const {
    switch (kind) {
      case Kind::kUpdate:
        return scalar::update(step, arrays, span, i);
      case Kind::kTable:
        return scalar::update_table(step, arrays, span, all_rows + first_row, rows, width, i);
      case Kind::kDecay:
        return scalar::decay_weights(step, arrays, span, i);
      case Kind::kCopy:
        arrays.weights[i] = arrays.gradient[i];
        return;
      case Kind::kAverage:
        arrays.weights[i] =
            scalar::moved_average(arrays.weights[i], arrays.gradient[i], static_cast<Real>(factor));
        return;
      case Kind::kSums:
        sums[i] += factor * arrays.gradient[i];
    }
  }
};

struct UpdatePiece {
  UpdateSpan span;
  Index call;
  Index first_chunk;
};

// Calls that touch different elements.
struct UpdateLists {
  void add(UpdateCall call, std::span<const UpdateSpan> spans, std::span<const Index> table_rows) {
    call.first_row = std::ssize(rows);
    rows.insert(rows.end(), table_rows.begin(), table_rows.end());
    for (const UpdateSpan& span : spans) {
      pieces.push_back({span, std::ssize(calls), chunks});
      chunks += divide_up(span.count, kChunk);
    }
    calls.push_back(call);
  }

  std::vector<UpdateCall> calls;
  std::vector<UpdatePiece> pieces;
  std::vector<Index> rows;
  Index chunks = 0;
};

void launch_updates(const UpdateLists& host) {
  if (host.chunks == 0) return;
  const Lists lists(host.calls, host.pieces, host.rows);
  const View<const UpdateCall> calls = lists.view<0>();
  const View<const UpdatePiece> pieces = lists.view<1>();
  const Ids rows = lists.view<2>();
  const Index count = std::ssize(host.pieces);
  launch_blocks(host.chunks, {kThreads, 0}, [=] SAMPAN_SHARED(const Block& block) {
    const UpdatePiece piece = pieces[owner_of(pieces, count, block.number())];
    const UpdateCall call = calls[piece.call];
    const Index first = (block.number() - piece.first_chunk) * kChunk;
    block.each(least(kChunk, piece.span.count - first),
               [&](Index i) { call.run(piece.span, rows, first + i); });
  });
}

// One launch each for the copies of all parameters, their updates, and the sums of their new
// values.
class JoinedUpdates final : public JoinedCalls {
 public:
  void add(const UpdateCall& call, std::span<const UpdateSpan> spans, std::span<const Index> rows) {
    // A layer in a group moves its statistics once for each step.
    if (call.kind == UpdateCall::Kind::kAverage &&
        !averaged_.insert(call.arrays.weights.data()).second) {
      launch();
      averaged_.insert(call.arrays.weights.data());
    }
    if (call.kind == UpdateCall::Kind::kCopy) return copies_.add(call, spans, rows);
    (call.kind == UpdateCall::Kind::kSums ? sums_ : updates_).add(call, spans, rows);
  }

  void launch() override {
    launch_updates(std::exchange(copies_, {}));
    launch_updates(std::exchange(updates_, {}));
    launch_updates(std::exchange(sums_, {}));
    averaged_.clear();
  }

 private:
  UpdateLists copies_;
  UpdateLists updates_;
  UpdateLists sums_;
  std::unordered_set<const Real*> averaged_;
};

void run_update(const UpdateCall& call, std::span<const UpdateSpan> spans,
                std::span<const Index> rows = {}) {
  if (thread_settings().joining == Joining::kUpdates) {
    return selected_gpu().join<JoinedUpdates>(
        [&](JoinedUpdates& joined) { joined.add(call, spans, rows); });
  }
  UpdateLists alone;
  alone.add(call, spans, rows);
  launch_updates(alone);
}

void update(UpdateStep step, UpdateViews arrays, std::span<const UpdateSpan> spans) {
  run_update({UpdateCall::Kind::kUpdate, arrays, step}, spans);
}

void update_table(UpdateStep step, UpdateViews arrays, UpdateSpan table,
                  std::span<const Index> rows, Index width) {
  run_update({UpdateCall::Kind::kTable, arrays, step, 0, std::ssize(rows), width}, {&table, 1},
             rows);
}

void decay_weights(UpdateStep step, UpdateViews arrays, std::span<const UpdateSpan> spans) {
  run_update({UpdateCall::Kind::kDecay, arrays, step}, spans);
}

void copy_weights(const Real* from, Index count, Real* to) {
  const UpdateSpan all{count};
  run_update({.kind = UpdateCall::Kind::kCopy, .arrays = UpdateArrays{to, from}}, {&all, 1});
}

void move_average(Real* moving, const Real* observed, Index count, Real fraction) {
  const UpdateSpan all{count};
  run_update({.kind = UpdateCall::Kind::kAverage,
              .arrays = UpdateArrays{moving, observed},
              .factor = fraction},
             {&all, 1});
}

Real sum_squares(In items, Index count, Real scale) {
  const Scratch<Real> result(1);
  const Out out = result.view();
  reduce<Sum>(
      {1, count}, 1,
      [=] SAMPAN_SHARED(Index, Index i, Index) {
        return Sum{(scale * items[i]) * (scale * items[i])};
      },
      [=] SAMPAN_SHARED(Index, Index, Sum sum) { out[0] = static_cast<Real>(sum.value); });
  return result.first();
}

void add_to_sums(double* sums, const Real* weights, Index count, double factor) {
  const UpdateSpan all{count};
  run_update({.kind = UpdateCall::Kind::kSums,
              .arrays = UpdateArrays{nullptr, weights},
              .sums = sums,
              .factor = factor},
             {&all, 1});
}

void take_sums(View<const double> sums, In previous, Index count, double divisor, Out out) {
  launch(count, [=] SAMPAN_SHARED(Index i) {
    out[i] = static_cast<Real>((sums[i] + (previous == nullptr ? 0 : previous[i])) / divisor);
  });
}

void prune(std::span<const Index> host_mask, const Index* host_index, Range rows, Index width,
           In in, Out out) {
  const Staged<Index> staged_mask(host_mask);
  const Staged<Index> staged_index(host_index, host_index != nullptr ? rows.end : 0);
  const Ids mask = staged_mask.view();
  const Ids index = staged_index.view();
  launch(rows.size(), width, [=] SAMPAN_SHARED(Index i, Index j) {
    const Index r = rows.begin + i;
    const Index element = ((index == nullptr ? r : index[r]) * width) + j;
    out[(r * width) + j] = scalar::pruned(mask, element, in[(r * width) + j]);
  });
}

struct MeasuredArray {
  In items;
  Index count;
  Index first_chunk;
};

}  // namespace

void measure(std::span<const std::span<const Real>> arrays, Index squared, double* results) {
  std::vector<MeasuredArray> host;
  Index chunks = 0;
  for (const std::span<const Real> array : arrays) {
    host.push_back({array.data(), std::ssize(array), chunks});
    chunks += divide_up(std::ssize(array), kChunk);
  }
  const Lists lists(host);
  const View<const MeasuredArray> all = lists.view<0>();
  const Scratch<Extent> scratch(chunks);
  const View<Extent> partials = scratch.view();
  const Index count = std::ssize(host);
  launch_blocks(chunks, {}, [=] SAMPAN_SHARED(const Block& block) {
    const Index number = owner_of(all, count, block.number());
    const MeasuredArray array = all[number];
    const Index first = (block.number() - array.first_chunk) * kChunk;
    const auto extent = block.reduce<Extent>(least(kChunk, array.count - first), [&](Index i) {
      return Extent::of(array.items[first + i]);
    });
    block.each(1, [&](int) {
      partials[block.number()] = {number < squared ? extent.squares : 0, extent.largest};
    });
  });
  const View<double> out = results;
  launch_blocks(1, block_for(chunks), [=] SAMPAN_SHARED(const Block& block) {
    const auto extent = block.reduce<Extent>(chunks, [&](Index i) { return partials[i]; });
    block.each(1, [&](int) {
      out[0] = extent.largest;
      out[1] = extent.squares;
    });
  });
}

void add_update_kernels(Tables& tables) {
  tables.update.update = Entry<update>();
  tables.update.update_table = Entry<update_table>();
  tables.update.decay_weights = Entry<decay_weights>();
  tables.update.sum_squares = Entry<sum_squares>();
  tables.update.copy_weights = copy_weights;
  tables.update.move_average = move_average;
  tables.update.add_to_sums = add_to_sums;
  tables.update.take_sums = Entry<take_sums>();
  tables.update.prune = Entry<prune>();
}

}  // namespace sampan::cuda
