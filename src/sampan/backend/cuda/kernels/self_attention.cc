// A block takes one head of a tile of queries and goes through the keys tile by tile, or the other
// way round. The tiles and their scores lie in shared memory, and no other scores exist.

#include "sampan/backend/cuda/kernels/block.h"
#include "sampan/backend/cuda/kernels/segments.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

// What turns a query's scores into attention weights, and their gradients back.
struct QuerySums {
  Real largest = -kInfinity;
  Real sum = 0;
  Real weighted_gradient = 0;  // the sum of its terms times the gradients of the weights

  // Subtracted from the scores. Those of the first tiles may all be minus infinity.
  constexpr Real base() const { return largest == -kInfinity ? 0 : largest; }
};

// A SelfAttention on the device. Rows count from the first query and from the first key.
struct DeviceAttention {
  DeviceSegments queries;
  DeviceSegments keys;
  Index heads;
  int head_size;
  int tile;  // the most rows of one
  bool causal;
  Real scale;
  In q, k, v, bias;
  Ids buckets;
  Index reach;
  Real dropout;
  DeviceRowKeys dropout_keys;
  In dy;                 // for the gradient
  View<QuerySums> sums;  // [queries][heads]

  // Odd, so that neighbouring rows start in different banks.
  constexpr int pitch() const { return head_size | 1; }
  constexpr Index shared_bytes() const {
    const Index numbers = Index{tile} * ((Index{4} * pitch()) + (2 * (tile + 1)) + 1);
    return (tile * Index{sizeof(RandomKey) + sizeof(QuerySums)}) + (numbers * Index{sizeof(Real)});
  }
};

// Some rows of a sequence.
struct Tile {
  Index first_row = 0;
  Index position = 0;
  int count = 0;
};

// One block's pair of tiles.
class TilePair {
 public:
  SAMPAN_SHARED TilePair(const DeviceAttention& all, const Block& block)
      : a_(all),
        block_(block),
        head_(block.number() % all.heads),
        sequence_(block.number() / all.heads % all.queries.count),
        draws_(block.shared<RandomKey>()),
        sums_(block.shared<QuerySums>(all.tile * sizeof(RandomKey))),
        q_(block.shared<Real>(all.tile * (sizeof(RandomKey) + sizeof(QuerySums)))),
        dy_(q_ + (all.tile * all.pitch())),
        k_(dy_ + (all.tile * all.pitch())),
        v_(k_ + (all.tile * all.pitch())),
        scores_(v_ + (all.tile * all.pitch())),
        others_(scores_ + (all.tile * (all.tile + 1))),
        fading_(others_ + (all.tile * (all.tile + 1))) {}

  constexpr Index own_position() const {
    return block_.number() / a_.heads / a_.queries.count * a_.tile;
  }

  // These two give false if the sequence ends before that position.
  SAMPAN_SHARED bool load_queries(Index position, bool with_sums) {
    queries_ = tile_at(a_.queries, position);
    if (queries_.count <= 0) return false;
    block_.each(queries_.count, [&](int i) {
      if (a_.dropout > 0) draws_[i] = a_.dropout_keys[queries_.first_row + i];
      sums_[i] = with_sums ? a_.sums[((queries_.first_row + i) * a_.heads) + head_] : QuerySums();
    });
    load(queries_, a_.q, q_, a_.dy, dy_);
    return true;
  }

  SAMPAN_SHARED bool load_keys(Index position) {
    keys_ = tile_at(a_.keys, position);
    if (keys_.count <= 0) return false;
    load(keys_, a_.k, k_, a_.v, v_);
    return true;
  }

  // Calls work() with each tile of keys that some query sees, and their scores.
  template <class Work>
  SAMPAN_SHARED void for_each_key_tile(const Work& work) {
    const Index end = queries_.position + queries_.count;
    for (Index position = 0; (!a_.causal || position < end) && load_keys(position);
         position += a_.tile) {
      find_scores();
      work();
    }
  }

  // Also, if there is a dy, the gradients of the weights.
  SAMPAN_SHARED void find_scores() const {
    each_pair([&](int i, int j, int at) {
      Real score = dot(q_, i, k_, j) * a_.scale;
      if (a_.bias != nullptr) score += a_.bias[bias_place(i, j)];
      scores_[at] = score;
      if (a_.dy != nullptr) others_[at] = dot(dy_, i, v_, j) * kept(i, j);
    });
  }

  // Turns the scores into terms of the sums, and adds them.
  SAMPAN_SHARED void add_to_sums() const {
    block_.each(queries_.count, [&](int i) {
      QuerySums now = sums_[i];
      for (int j = 0; j < seen(i); ++j)
        now.largest = scalar::at_least(now.largest, scores_[pair(i, j)]);
      fading_[i] = std::exp(sums_[i].largest - now.base());
      sums_[i] = now;
    });
    each_pair([&](int i, int, int at) { scores_[at] = std::exp(scores_[at] - sums_[i].base()); });
    block_.each(queries_.count, [&](int i) {
      Real sum = sums_[i].sum * fading_[i];
      Real weighted = sums_[i].weighted_gradient * fading_[i];
      for (int j = 0; j < seen(i); ++j) {
        sum += scores_[pair(i, j)];
        if (a_.dy != nullptr) weighted += scores_[pair(i, j)] * others_[pair(i, j)];
      }
      sums_[i] = {sums_[i].largest, sum, weighted};
    });
  }

  SAMPAN_SHARED void add_to_result(Out y) const {
    if (a_.dropout > 0) each_pair([&](int i, int j, int at) { scores_[at] *= kept(i, j); });
    each_item(queries_, [&](int i, int column, Index at) {
      const Real before = keys_.position == 0 ? 0 : y[at] * fading_[i];
      y[at] = before + over_keys(scores_, i, v_, column);
    });
  }

  SAMPAN_SHARED void finish_result(Out y) const {
    each_item(queries_, [&](int i, int, Index at) { y[at] /= sums_[i].sum; });
  }

  SAMPAN_SHARED void keep_sums() const {
    block_.each(queries_.count,
                [&](int i) { a_.sums[((queries_.first_row + i) * a_.heads) + head_] = sums_[i]; });
  }

  // With complete sums: the scores become weights, and the others the scores' gradients.
  SAMPAN_SHARED void find_gradients() const {
    each_pair([&](int i, int j, int at) {
      const QuerySums own = sums_[i];
      const Real weight = std::exp(scores_[at] - own.base()) / own.sum;
      others_[at] = weight * (others_[at] - (own.weighted_gradient / own.sum));
      scores_[at] = weight * kept(i, j);
    });
  }

  SAMPAN_SHARED void add_to_query_gradients(Out dq, Out d_bias, Index bias_width) const {
    each_item(queries_, [&](int i, int column, Index at) {
      dq[at] = (keys_.position == 0 ? 0 : dq[at]) + (over_keys(others_, i, k_, column) * a_.scale);
    });
    if (bias_width == 0) return;
    block_.each(queries_.count, [&](int i) {
      const Out own = d_bias + ((queries_.first_row + i) * bias_width);
      for (int j = 0; j < seen(i); ++j) own[bias_place(i, j)] += others_[pair(i, j)];
    });
  }

  SAMPAN_SHARED void clear_key_gradients(Out dk, Out dv) const {
    each_item(keys_, [&](int, int, Index at) { dk[at] = dv[at] = 0; });
  }

  SAMPAN_SHARED void add_to_key_gradients(Out dk, Out dv) const {
    each_item(keys_, [&](int j, int column, Index at) {
      Real for_key = 0;
      Real for_value = 0;
      for (int i = first_seeing(j); i < queries_.count; ++i) {
        for_key += others_[pair(i, j)] * q_[(i * a_.pitch()) + column];
        for_value += scores_[pair(i, j)] * dy_[(i * a_.pitch()) + column];
      }
      const Real old_value = dv[at];
      dk[at] += for_key * a_.scale;
      dv[at] = old_value + for_value;
    });
  }

 private:
  constexpr Tile tile_at(const DeviceSegments& rows, Index position) const {
    const Index left = rows.length(sequence_) - position;
    return {rows.begin(sequence_) + position, position,
            static_cast<int>(left < 0 ? 0 : least<Index>(left, a_.tile))};
  }

  constexpr int pair(int i, int j) const { return (i * (a_.tile + 1)) + j; }
  // How many of the tile's keys a query sees, and the first of its queries that sees a key.
  constexpr int seen(int i) const {
    if (!a_.causal) return keys_.count;
    return static_cast<int>(least<Index>(keys_.count, queries_.position + i + 1 - keys_.position));
  }
  constexpr int first_seeing(int j) const {
    const Index first = keys_.position + j - queries_.position;
    return a_.causal && first > 0 ? static_cast<int>(first) : 0;
  }

  constexpr Index bias_place(int i, int j) const {
    const Index offset = (keys_.position + j) - (queries_.position + i);
    const Index near = offset < -a_.reach ? -a_.reach : least(offset, a_.reach);
    return (a_.buckets[a_.reach + near] * a_.heads) + head_;
  }

  constexpr Real kept(int i, int j) const {
    if (a_.dropout == 0) return 1;
    const Index draw = scalar::dropout_draw(draws_[i], ((keys_.position + j) * a_.heads) + head_);
    return draw > scalar::dropout_threshold(a_.dropout) ? 1 / (1 - a_.dropout) : 0;
  }

  SAMPAN_SHARED Real dot(In by_query, int i, In by_key, int j) const {
    Real sum = 0;
    SAMPAN_UNROLL
    for (int c = 0; c < a_.head_size; ++c)
      sum += by_query[(i * a_.pitch()) + c] * by_key[(j * a_.pitch()) + c];
    return sum;
  }

  SAMPAN_SHARED Real over_keys(In factors, int i, In by_key, int column) const {
    const int count = seen(i);
    Real sum = 0;
    SAMPAN_UNROLL
    for (int j = 0; j < count; ++j) sum += factors[pair(i, j)] * by_key[(j * a_.pitch()) + column];
    return sum;
  }

  // Calls work(query, key, place) for each pair that sees each other.
  template <class Work>
  SAMPAN_SHARED void each_pair(const Work& work) const {
    block_.each(queries_.count * keys_.count, [&](int t) {
      const int i = t / keys_.count;
      const int j = t % keys_.count;
      if (j < seen(i)) work(i, j, pair(i, j));
    });
  }

  // Calls work(row of the tile, column of the head, place in the whole array).
  template <class Work>
  SAMPAN_SHARED void each_item(const Tile& tile, const Work& work) const {
    block_.each(tile.count * a_.head_size, [&](int t) {
      const int i = t / a_.head_size;
      const int column = t % a_.head_size;
      work(i, column, ((((tile.first_row + i) * a_.heads) + head_) * a_.head_size) + column);
    });
  }

  // The second array is optional.
  SAMPAN_SHARED void load(const Tile& tile, In first, Out first_copy, In second,
                          Out second_copy) const {
    each_item(tile, [&](int i, int column, Index at) {
      const Real other = second == nullptr ? 0 : second[at];
      first_copy[(i * a_.pitch()) + column] = first[at];
      second_copy[(i * a_.pitch()) + column] = other;
    });
  }

  const DeviceAttention& a_;
  const Block& block_;
  Index head_;
  Index sequence_;
  Tile queries_;
  Tile keys_;
  View<RandomKey> draws_;
  View<QuerySums> sums_;
  Out q_, dy_, k_, v_;
  Out scores_, others_;  // [tile][tile + 1]
  Out fading_;           // by how much a larger score has shrunk a query's earlier terms
};

// Holds what a DeviceAttention points to.
struct StagedAttention {
  explicit StagedAttention(const SelfAttention& all)
      : queries(all.queries),
        keys(all.keys),
        buckets(all.buckets),
        dropout_keys(all.dropout > 0 ? all.dropout_keys : RowKeys()),
        query_start(queries.first() * all.width()),
        key_start(keys.first() * all.width()),
        device{queries.segments(),
               keys.segments(),
               all.heads,
               static_cast<int>(std::min<Index>(all.head_size, 1 << 20)),
               kWarp,
               all.causal,
               all.scale(),
               In(all.q) + query_start,
               In(all.k) + key_start,
               In(all.v) + key_start,
               all.bias,
               buckets.view(),
               std::ssize(all.buckets) / 2,
               all.dropout,
               dropout_keys.keys()} {
    const Index room = selected_gpu().limits().shared_bytes;
    while (device.tile > 1 && device.shared_bytes() > room) device.tile /= 2;
    if (device.shared_bytes() <= room) return;
    throw ModelError(text("self-attention has heads of ", all.head_size,
                          " numbers, but this GPU takes at most ", (room / (4 * sizeof(Real))) - 4,
                          "; use more heads"));
  }

  // Queues work(block) for each head of each tile of these rows.
  template <class Work>
  void launch_tiles(const StagedSegments& rows, Work work) const {
    const DeviceSegments all = rows.segments();
    launch_blocks(divide_up(all.longest, device.tile) * all.count * device.heads,
                  {kThreads, device.shared_bytes()}, work);
  }

  StagedSegments queries;
  StagedSegments keys;
  Staged<Index> buckets;
  StagedRowKeys dropout_keys;
  Index query_start;
  Index key_start;
  DeviceAttention device;
};

void attend_within(const SelfAttention& all, Out result) {
  const StagedAttention staged(all);
  const DeviceAttention a = staged.device;
  const Out y = result + staged.query_start;
  staged.launch_tiles(staged.queries, [=] SAMPAN_SHARED(const Block& block) {
    TilePair tiles(a, block);
    if (!tiles.load_queries(tiles.own_position(), false)) return;
    tiles.for_each_key_tile([&] {
      tiles.add_to_sums();
      tiles.add_to_result(y);
    });
    tiles.finish_result(y);
  });
}

void attend_within_gradient(const SelfAttention& all, In d_result,
                            const SelfAttentionGradients& d) {
  const StagedAttention staged(all);
  const Scratch<QuerySums> sums(staged.queries.items() * all.heads);
  DeviceAttention a = staged.device;
  a.dy = d_result + staged.query_start;
  a.sums = sums.view();
  const Out dq = Out(d.q) + staged.query_start;
  const Out dk = Out(d.k) + staged.key_start;
  const Out dv = Out(d.v) + staged.key_start;
  const Index bias_width = d.bias == nullptr ? 0 : all.bias_rows * all.heads;
  const Out d_bias = Out(d.bias) + (staged.queries.first() * bias_width);
  fill(d_bias, staged.queries.items() * bias_width, 0);
  staged.launch_tiles(staged.queries, [=] SAMPAN_SHARED(const Block& block) {
    TilePair tiles(a, block);
    if (!tiles.load_queries(tiles.own_position(), false)) return;
    tiles.for_each_key_tile([&] { tiles.add_to_sums(); });
    tiles.keep_sums();
    tiles.for_each_key_tile([&] {
      tiles.find_gradients();
      tiles.add_to_query_gradients(dq, d_bias, bias_width);
    });
  });
  staged.launch_tiles(staged.keys, [=] SAMPAN_SHARED(const Block& block) {
    TilePair tiles(a, block);
    if (!tiles.load_keys(tiles.own_position())) return;
    tiles.clear_key_gradients(dk, dv);
    for (Index position = a.causal ? tiles.own_position() : 0; tiles.load_queries(position, true);
         position += a.tile) {
      tiles.find_scores();
      tiles.find_gradients();
      tiles.add_to_key_gradients(dk, dv);
    }
  });
}

}  // namespace

void add_self_attention_kernels(Tables& tables) {
  tables.self_attention = {Entry<attend_within>(), Entry<attend_within_gradient>()};
}

}  // namespace sampan::cuda
