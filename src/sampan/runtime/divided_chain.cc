#include <algorithm>
#include <vector>

#include "sampan/base/thread_pool.h"
#include "sampan/ops/image/chain.h"
#include "sampan/ops/image/channels.h"
#include "sampan/runtime/chain.h"

namespace sampan {

// The kernels of a chain, the meetings of the threads between them, and the places of its values.
// At this size, planning takes a good part of a run's time, so the plan is kept with the frame.
class DividedPlan {
 public:
  DividedPlan(const Executor& executor, std::span<const Stage> stages, Frame& frame)
      : stages_(stages.data()) {
    Call call;
    for (const Stage& stage : stages) {
      executor.bind(call, stage.node, frame);
      ops::shape_in_chain(call);
      expect_known_widths(call);
      add_step(call, frame);
      join_or_meet();
    }
    place_values(executor.graph(), stages);
  }

  bool suits(std::span<const Stage> stages, const Frame& frame) const {
    return stages.data() == stages_ && threads_ == thread_count() &&
           std::ranges::all_of(given_, [&](const Given& given) {
             const Value& now = frame[given.id].value;
             const Value& then = given.shape;
             return now.rows == then.rows && now.width == then.width && now.dims == then.dims &&
                    (now.structure || (now.reals.data() == given.data && now.packs == then.packs));
           });
  }

  void run(Frame& frame) const {
    const Array<Real> scratch(scratch_size_);
    std::vector<Rows> rows(steps_.size());
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      rows[i].in = step.after != kNone ? rows[step.after].out : frame[step.input].value.row(0);
      Value& output = frame[step.output].value;
      if (step.shows_shape) {
        output = step.shape;
        output.structure = frame[steps_.front().input].value.structure;
      }
      if (step.offset == kNone) output.allocate();
      rows[i].out = step.offset == kNone ? output.row(0) : scratch.data() + step.offset;
    }
    for (const Group& group : groups_) run(group, rows.data());
  }

 private:
  // A value from outside the chain, as the plan saw it.
  struct Given {
    int id = kNone;
    const Real* data = nullptr;
    Value shape;
  };

  struct Step {
    std::unique_ptr<ChunkKernel> kernel;
    int input = kNone;
    int output = kNone;
    int after = kNone;        // the step that gives its input
    Value shape;              // of its output
    bool shows_shape = true;  // an op beyond the chain may ask for that
    Index offset = kNone;     // of its output in the scratch memory
  };

  // Steps that threads divide in the same way, so that they meet only after the last.
  struct Group {
    Range steps;
    Division division;
  };

  struct Rows {
    const Real* in = nullptr;
    Real* out = nullptr;
  };

  int maker_of(int value) const {
    const auto found = std::ranges::find(steps_, value, &Step::output);
    return found == steps_.end() ? kNone : static_cast<int>(found - steps_.begin());
  }

  void add_step(const Call& call, const Frame& frame) {
    const Node& node = *call.node;
    for (const int id : node.inputs) {
      if (id == kNone || maker_of(id) != kNone) continue;
      const Value& value = frame[id].value;
      Value shape = Value::matrix(value.rows, value.width);
      shape.dims = value.dims;
      shape.packs = value.packs;
      given_.push_back({id, value.reals.data(), std::move(shape)});
    }
    // Without a cache, nothing would tell that packed filters are out of date.
    if (call.has(1) && !call.in(1).packs) threads_ = 0;
    const int input =
        ops::first_chained_input(node, ops::chain_traits(*node.op).value_or(ops::ChainTraits{}));
    Step step{ops::chunk_kernel(call), input, node.outputs[0], maker_of(input), call.out()};
    step.shape.structure = nullptr;
    steps_.push_back(std::move(step));
  }

  void join_or_meet() {
    const Index last = std::ssize(steps_) - 1;
    const Step& step = steps_.back();
    const Division before =
        last > 0 && step.after == last - 1 ? groups_.back().division : Division{};
    const Division division = step.kernel->divide(step.shape.rows, thread_count(), before.by);
    if (division.in_step && division.by == before.by && division.units == before.units) {
      ++groups_.back().steps.end;
      groups_.back().division.cost += division.cost;
    } else {
      groups_.push_back({{last, last + 1}, division});
    }
  }

  // A slot is free again only after a meeting. Each value lies in the middle of its slot, so that
  // threads mostly write where they wrote before, in their own caches.
  void place_values(const Graph& graph, std::span<const Stage> stages) {
    constexpr Index kLine = 64 / sizeof(Real);
    struct Slot {
      Index size = 0;
      std::vector<Index> steps;
      Index busy_until = 0;
    };
    std::vector<Slot> slots;
    for (const Group& group : groups_) {
      for (Index i = group.steps.begin; i < group.steps.end; ++i) {
        Step& step = steps_[i];
        const auto releases = [&](const Stage& stage) {
          return std::ranges::count(stage.releases, step.output) > 0;
        };
        const Index death = std::ranges::find_if(stages, releases) - stages.begin();
        if (death == std::ssize(stages)) continue;
        step.shows_shape = graph.readers(step.output).size() > 1;
        auto slot = std::ranges::find_if(
            slots, [&](const Slot& other) { return other.busy_until < group.steps.begin; });
        if (slot == slots.end()) slot = slots.emplace(slots.end());
        slot->size = std::max(slot->size, divide_up(step.shape.size(), kLine) * kLine);
        slot->steps.push_back(i);
        slot->busy_until = death;
      }
    }
    for (const Slot& slot : slots) {
      for (const Index i : slot.steps) {
        const Index margin = (slot.size - steps_[i].shape.size()) / 2;
        steps_[i].offset = scratch_size_ + (margin / kLine * kLine);
      }
      scratch_size_ += slot.size;
    }
  }

  void run(const Group& group, const Rows* rows) const {
    const auto chunk = [this, rows](Index i) {
      return Chunk{steps_[i].shape.rows, &rows[i].in, &rows[i].out};
    };
    if (group.division.by == Division::By::kNothing) {
      steps_[group.steps.begin].kernel->run_parallel(chunk(group.steps.begin));
      return;
    }
    parallel_ranges(group.division.units, group.division.cost, [this, &group, chunk](Range units) {
      for (Index i = group.steps.begin; i < group.steps.end; ++i) {
        steps_[i].kernel->run_units(chunk(i), group.division.by, units);
      }
    });
  }

  const Stage* stages_;
  int threads_ = thread_count();
  std::vector<Given> given_;
  std::vector<Step> steps_;
  std::vector<Group> groups_;
  Index scratch_size_ = 0;
};

namespace {

bool can_divide(const Op& op) {
  const ops::ChainTraits traits = ops::chain_traits(op).value_or(ops::ChainTraits{});
  return (traits.weights > 0 && !traits.sums) || op.as<ops::ChannelOrderOp>() != nullptr;
}

// The filters of the chain's last convolution keep its plan.
std::shared_ptr<const DividedPlan>* plan_of(const Graph& graph, std::span<const Stage> stages,
                                            Frame& frame) {
  for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) {
    const Node& node = graph.node(stage->node);
    if (node.inputs.size() > 1) return &frame[node.inputs[1]].plan;
  }
  return nullptr;
}

}  // namespace

bool run_divided_chain(const Executor& executor, std::span<const Stage> stages, Frame& frame) {
  const Graph& graph = executor.graph();
  std::shared_ptr<const DividedPlan>* const kept = plan_of(graph, stages, frame);
  if (kept != nullptr && *kept && (*kept)->suits(stages, frame)) {
    (*kept)->run(frame);
    return true;
  }
  const auto divides = [&](const Stage& stage) { return can_divide(*graph.node(stage.node).op); };
  if (kept == nullptr || !std::ranges::all_of(stages, divides)) return false;
  *kept = std::make_shared<DividedPlan>(executor, stages, frame);
  (*kept)->run(frame);
  return true;
}

}  // namespace sampan
