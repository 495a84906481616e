#include "sampan/runtime/chain.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>

#include "sampan/backend/elementwise.h"
#include "sampan/base/thread_pool.h"
#include "sampan/ops/image/chain.h"

namespace sampan {
namespace {

// A chunk touches about this many numbers, which stay in the second-level cache.
constexpr Index kChunkItems = (Index{512} << 10) / sizeof(Real);
constexpr Index kSlotAlignment = 64 / sizeof(Real);
// Less work than this, in numbers touched, is not worth a second thread.
constexpr Index kLeastSharedItems = Index{1} << 14;

// Where a value's rows lie: in its own memory, or in a slot of each thread's scratch memory.
struct ChainedValue {
  int id = kNone;
  Index width = 0;
  int slot = kNone;
  Real* rows = nullptr;
};

struct ChainLink {
  ops::ChainTraits traits;
  std::vector<int> in;  // among the chain's values
  std::vector<int> out;
  std::unique_ptr<ChunkKernel> kernel;
};

class Chain {
 public:
  Chain(const Executor& executor, std::span<const Stage> stages, Frame& frame, Index rows)
      : executor_(executor), stages_(stages), frame_(frame), rows_(rows), links_(stages.size()) {
    Call call;
    for (std::size_t i = 0; i < stages.size(); ++i) {
      executor.bind(call, stages[i].node, frame);
      ops::shape_in_chain(call);
      expect_known_widths(call);
      place_values(stages[i], links_[i]);
    }
  }

  // Every thread reads all the filters and sums their gradients, so it needs rows in proportion.
  bool pays(Index threads) const { return threads == 1 || touched() * rows_ >= weights_ * threads; }

  void run(Index threads) {
    const double start = Profile::now();
    if (touched() * rows_ < kLeastSharedItems * threads) threads = 1;
    cut(threads);
    prepare();
    struct alignas(64) Taken {
      std::atomic<Index> count = 0;  // of parts or, if there are no sums, of rows
    };
    std::vector<Taken> taken(threads);
    if (executor_.profile() != nullptr) seconds_.resize(links_.size());
    // A thread begins with its own parts, whose rows it is likely to have in cache.
    parallel_tasks(threads, [&](Index own) {
      const Array<Real> scratch(slot_starts_.back() + kernel_scratch_);
      for (Index i = 0; i < threads; ++i) {
        const Index owner = (own + i) % threads;
        const bool timed = own == 0 && !seconds_.empty();
        if (!sums_) {
          run_rows_of(owner, taken[owner].count, scratch.data(), timed);
          continue;
        }
        for (Index n = 0; (n = taken[owner].count.fetch_add(1)) < rounds_;) {
          run_part((owner * rounds_) + in_order(n, rounds_), scratch.data(), timed);
        }
      }
    });
    for (const ChainLink& link : links_) link.kernel->finish();
    if (!seconds_.empty()) report(Profile::now() - start);
  }

 private:
  const Graph& graph() const { return executor_.graph(); }

  Index in_order(Index n, Index count) const {
    return stages_.front().backwards ? count - 1 - n : n;
  }

  int find(int id) const {
    const auto found = std::ranges::find(values_, id, &ChainedValue::id);
    return found == values_.end() ? kNone : static_cast<int>(found - values_.begin());
  }

  int add_value(int id) {
    values_.push_back({id, frame_[id].value.width});
    return static_cast<int>(values_.size()) - 1;
  }

  // The input that may give that output its memory, or kNone.
  int donor_of(const Stage& stage, std::size_t output) const {
    if (output >= stage.donors.size() || stage.donors[output] == kNone) return kNone;
    return find(graph().node(stage.node).inputs[stage.donors[output]]);
  }

  bool dies_inside(int id) const {
    return std::ranges::any_of(
        stages_, [&](const Stage& stage) { return std::ranges::count(stage.releases, id) > 0; });
  }

  int free_slot(const Stage& stage, std::size_t output, Index width) {
    const int donor = donor_of(stage, output);
    if (donor != kNone && values_[donor].slot != kNone && values_[donor].width == width) {
      return values_[donor].slot;
    }
    const auto found = std::ranges::find(slot_holders_, kNone);
    if (found != slot_holders_.end()) return static_cast<int>(found - slot_holders_.begin());
    slot_holders_.push_back(kNone);
    slot_widths_.push_back(0);
    return static_cast<int>(slot_holders_.size()) - 1;
  }

  void place_values(const Stage& stage, ChainLink& link) {
    const Node& node = graph().node(stage.node);
    link.traits = ops::chain_traits(*node.op).value_or(ops::ChainTraits{});
    weights_ += link.traits.weights;
    sums_ = sums_ || link.traits.sums;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (!link.traits.takes_rows(i)) continue;
      const int known = find(node.inputs[i]);
      link.in.push_back(known != kNone ? known : add_value(node.inputs[i]));
    }
    for (std::size_t i = 0; i < node.outputs.size() && !link.traits.sums; ++i) {
      link.out.push_back(add_value(node.outputs[i]));
      ChainedValue& value = values_.back();
      if (!dies_inside(value.id)) continue;
      value.slot = free_slot(stage, i, value.width);
      slot_holders_[value.slot] = value.id;
      slot_widths_[value.slot] = std::max(slot_widths_[value.slot], value.width);
    }
    for (const int id : stage.releases) std::ranges::replace(slot_holders_, id, kNone);
  }

  // For each row.
  Index touched() const {
    Index items = std::reduce(slot_widths_.begin(), slot_widths_.end(), Index{1});
    for (const ChainedValue& value : values_) items += value.slot == kNone ? value.width : 0;
    return items;
  }

  // Several parts for each thread let a fast one take more, but each has sums of its own.
  void cut(Index threads) {
    constexpr Index kMostRounds = 8;
    constexpr Index kItemsPerSum = 32;
    const Index share = rows_ / threads;
    chunk_ = std::max<Index>(kChunkItems / touched(), 1);
    rounds_ =
        threads == 1 || !sums_ ? 1 : std::clamp<Index>(divide_up(share, chunk_), 1, kMostRounds);
    for (const ChainLink& link : links_) {
      if (!link.traits.sums || link.traits.weights == 0) continue;
      rounds_ =
          std::clamp<Index>(share * touched() / (kItemsPerSum * link.traits.weights), 1, rounds_);
    }
    parts_ = threads * rounds_;
    chunk_ = std::min(chunk_, divide_up(rows_, parts_));
    slot_starts_ = {0};
    for (const Index width : slot_widths_) {
      slot_starts_.push_back(slot_starts_.back() +
                             (divide_up(chunk_ * width, kSlotAlignment) * kSlotAlignment));
    }
  }

  // A result takes over the memory of an input that is dead by then, whose rows are in cache.
  void give_memory(const ChainedValue& output, int donor, std::vector<int>& dead) const {
    Value& value = frame_[output.id].value;
    const auto fits = [&](int other) {
      const Array<Real>& memory = frame_[values_[other].id].value.reals;
      return memory.unique() && memory.size() == value.size();
    };
    if (donor == kNone || !fits(donor)) {
      const auto found = std::ranges::find_if(dead, fits);
      donor = found == dead.end() ? kNone : *found;
    }
    if (donor != kNone) value.reals = frame_[values_[donor].id].value.reals;
    value.allocate();
  }

  void prepare() {
    Call call;
    std::vector<int> dead;
    for (std::size_t i = 0; i < links_.size(); ++i) {
      ChainLink& link = links_[i];
      point_at(call, stages_[i].node);
      if (link.traits.sums) call.allocate();
      for (std::size_t k = 0; k < link.out.size(); ++k) {
        const ChainedValue& output = values_[link.out[k]];
        if (output.slot == kNone) give_memory(output, donor_of(stages_[i], k), dead);
      }
      for (const int id : stages_[i].releases) {
        if (const int value = find(id); value != kNone) dead.push_back(value);
      }
      link.kernel = ops::chunk_kernel(call);
      link.kernel->begin(parts_);
      kernel_scratch_ = std::max(kernel_scratch_, link.kernel->scratch_size());
    }
    for (ChainedValue& value : values_) value.rows = frame_[value.id].value.reals.data();
  }

  // Binds the call, but keeps the shapes of its outputs.
  void point_at(Call& call, int node) const {
    std::vector<Value> shapes;
    for (const int id : graph().node(node).outputs) shapes.push_back(std::move(frame_[id].value));
    executor_.bind(call, node, frame_);
    for (std::size_t i = 0; i < shapes.size(); ++i) *call.outputs[i] = std::move(shapes[i]);
  }

  Range rows_of(Index part) const { return {rows_ * part / parts_, rows_ * (part + 1) / parts_}; }

  void run_part(Index part, Real* scratch, bool timed) {
    const Range rows = rows_of(part);
    const Index chunks = divide_up(rows.size(), chunk_);
    for (Index n = 0; n < chunks; ++n) {
      const Index chunk = in_order(n, chunks);
      run_chunk({rows.begin + (rows.size() * chunk / chunks),
                 rows.begin + (rows.size() * (chunk + 1) / chunks)},
                {.scratch = scratch, .part = part, .first = n == 0}, timed);
    }
  }

  // Without sums any thread may take any rows. Chunks shrink, so that the threads end together.
  void run_rows_of(Index part, std::atomic<Index>& taken, Real* scratch, bool timed) {
    const Range rows = rows_of(part);
    for (Index done = taken; done < rows.size();) {
      const Index count =
          std::clamp<Index>((rows.size() - done) / std::min<Index>(parts_, 2), 1, chunk_);
      if (!taken.compare_exchange_weak(done, done + count)) continue;
      const Index first = stages_.front().backwards ? rows.end - done - count : rows.begin + done;
      run_chunk({first, first + count}, {.scratch = scratch}, timed);
      done = taken;
    }
  }

  // `chunk` has the thread's whole scratch memory.
  void run_chunk(Range rows, Chunk chunk, bool timed) {
    std::array<const Real*, ElementwiseProgram::kMaxRegisters> in{};
    std::array<Real*, ElementwiseProgram::kMaxRegisters> out{};
    const auto address = [&, slots = chunk.scratch](int number) {
      const ChainedValue& value = values_[number];
      return value.slot == kNone ? value.rows + (rows.begin * value.width)
                                 : slots + slot_starts_[value.slot];
    };
    chunk.samples = rows.size();
    chunk.in = in.data();
    chunk.out = out.data();
    chunk.scratch += slot_starts_.back();
    for (std::size_t i = 0; i < links_.size(); ++i) {
      std::ranges::transform(links_[i].in, in.begin(), address);
      std::ranges::transform(links_[i].out, out.begin(), address);
      const double start = timed ? Profile::now() : 0;
      links_[i].kernel->run(chunk);
      if (timed) seconds_[i] += Profile::now() - start;
    }
  }

  // Divides the chain's time among its layers as the first thread's was divided.
  void report(double seconds) const {
    const double measured = std::reduce(seconds_.begin(), seconds_.end());
    for (std::size_t i = 0; i < links_.size(); ++i) {
      const double share =
          measured > 0 ? seconds_[i] / measured : 1 / static_cast<double>(links_.size());
      executor_.profile()->add(graph(), graph().node(stages_[i].node), seconds * share);
    }
  }

  const Executor& executor_;
  std::span<const Stage> stages_;
  Frame& frame_;
  Index rows_;
  std::vector<ChainLink> links_;
  std::vector<ChainedValue> values_;
  std::vector<int> slot_holders_;
  std::vector<Index> slot_widths_;
  std::vector<Index> slot_starts_;  // the kernels' scratch memory follows the last slot
  Index weights_ = 0;
  bool sums_ = false;
  Index kernel_scratch_ = 0;
  Index chunk_ = 1;   // the most rows in one
  Index rounds_ = 1;  // the parts for each thread
  Index parts_ = 1;
  std::vector<double> seconds_;  // by link, if the run is being timed
};

}  // namespace

bool run_chain(const Executor& executor, std::span<const Stage> stages, Frame& frame) {
  const Node& node = executor.graph().node(stages.front().node);
  const auto traits = ops::chain_traits(*node.op).value_or(ops::ChainTraits{});
  const Index rows = frame[ops::first_chained_input(node, traits)].value.rows;
  const Index threads = thread_count();
  if (rows == 0) return false;
  // Threads take whole rows, and must not be idle for more than a fifth of the time.
  if (rows >= threads && 4 * divide_up(rows, threads) * threads <= 5 * rows) {
    Chain chain(executor, stages, frame, rows);
    if (chain.pays(threads)) {
      chain.run(threads);
      return true;
    }
  }
  return executor.profile() == nullptr && run_divided_chain(executor, stages, frame);
}

}  // namespace sampan
