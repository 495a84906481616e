#include "sampan/ops/scan/beam_search.h"

#include <algorithm>
#include <cmath>

#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/op.h"
#include "sampan/graph/schedule.h"
#include "sampan/graph/transfer.h"
#include "sampan/ops/core/graph_io.h"
#include "sampan/ops/scan/beam.h"

namespace sampan::ops {
namespace {

// After these inputs come a source and a boot value for each memory, and then the extras.
constexpr int kSamples = 0, kProbabilities = 1, kFirstMemory = 2;
constexpr int kTokens = 0, kLogProbabilities = 1, kScores = 2, kFirstExtra = 3;

// The columns of the largest numbers, best first, and the lowest first among equals.
void find_best(const Real* row, Index width, std::span<Extension> best) {
  Index filled = 0;
  const Index count = std::ssize(best);
  for (Index column = 0; column < width; ++column) {
    // NaN counts as the best, so that it is seen and refused.
    if (filled == count && row[column] <= row[best.back().token]) continue;
    if (filled > 0 && std::isnan(row[best[0].token])) return;
    Index place = filled < count ? filled++ : count - 1;
    for (; place > 0 && !(row[column] <= row[best[place - 1].token]); --place) {
      best[place].token = best[place - 1].token;
    }
    best[place].token = column;
  }
}

class Search {
 public:
  Search(const Call& call, const BeamSettings& settings, int memories)
      : call_(call),
        settings_(settings),
        memories_(memories),
        samples_(*call.in(kSamples).structure),
        beams_(samples_.samples(), Beam(settings, kept_)),
        extras_(call.input_count() - first_extra()) {}

  void run(DriverOp::StepFunction step) {
    for (int m = 0; m < memories_; ++m) call_.check_same_samples(kSamples, source(m) + 1);
    // Even an empty batch takes a step, which tells the widths of the extras.
    for (Index time = 0; gather_live() || time == 0; ++time) {
      step(given(time));
      step_starts_.push_back(step_starts_.back() + std::ssize(live_));
      for (std::size_t i = 0; i < extras_.size(); ++i) {
        extras_[i].push_back(call_.in(first_extra() + static_cast<int>(i)));
      }
      extend();
    }
    write_results();
  }

 private:
  static int source(int memory) { return kFirstMemory + (2 * memory); }
  int first_extra() const { return source(memories_); }

  bool gather_live() {
    live_.clear();
    owners_.clear();
    for (Index sample = 0; sample < std::ssize(beams_); ++sample) {
      live_.insert(live_.end(), beams_[sample].live().begin(), beams_[sample].live().end());
      owners_.resize(live_.size(), sample);
    }
    return !live_.empty();
  }

  std::vector<Value> given(Index time) const {
    const Index count = std::ssize(live_);
    auto origins = std::make_shared<std::vector<Origin>>();
    const Array<Index> tokens(count);
    const Array<Index> parents(count);
    for (Index slot = 0, rank = 0; slot < count; ++slot) {
      rank = slot > 0 && owners_[slot] == owners_[slot - 1] ? rank + 1 : 0;
      const Origin outer = samples_.origin(owners_[slot]);
      origins->push_back({outer.sample, outer.key.child(time).child(rank)});
      tokens[slot] = time == 0 ? settings_.bos_id : kept_[live_[slot]].token;
      parents[slot] = time == 0 ? owners_[slot] : kept_[live_[slot]].slot;
    }
    std::vector<Value> values(2, Value::id_column(Structure::flat(count, origins)));
    values[0].ids = Array<Index>::copy_of(owners_);
    values[1].ids = tokens;
    for (int m = 0; m < memories_; ++m) {
      values.push_back(gather_samples(call_.in(source(m) + (time == 0 ? 1 : 0)), parents, origins));
    }
    return values;
  }

  void extend() {
    const Value probabilities = to_host(call_.in(kProbabilities));
    const HostScope host;
    if (probabilities.rows != std::ssize(live_)) {
      throw ModelError(text(call_.title(), " needs one row of probabilities for each hypothesis, ",
                            "but ", call_.source(kProbabilities), " gives ", probabilities.rows,
                            " for ", live_.size()));
    }
    const Index each = std::min(settings_.beam_size, probabilities.width);
    std::vector<Extension> candidates(checked_product(probabilities.rows, each));
    const std::span<Extension> all(candidates);
    parallel_ranges(probabilities.rows, 4 * probabilities.width, [&](Range slots) {
      for (Index slot = slots.begin; slot < slots.end; ++slot) {
        propose(probabilities, slot, all.subspan(slot * each, each));
      }
    });
    Index first = 0;
    for (Beam& beam : beams_) {
      const Index count = each * std::ssize(beam.live());
      if (count > 0) beam.advance(all.subspan(first, count));
      first += count;
    }
  }

  void propose(const Value& probabilities, Index slot, std::span<Extension> best) const {
    const Real* row = probabilities.row(slot);
    find_best(row, probabilities.width, best);
    const Extension parent = live_[slot] < 0 ? Extension() : kept_[live_[slot]];
    for (Extension& extension : best) {
      const double probability = row[extension.token];
      if (!std::isfinite(probability) || probability < 0) refuse(slot, probability);
      const double logarithm = std::log(probability);
      extension = {live_[slot], extension.token, parent.length + 1,
                   slot,        logarithm,       parent.score + logarithm};
    }
  }

  [[noreturn]] void refuse(Index slot, double number) const {
    const std::string message =
        text(call_.title(), ", sample ", samples_.origin(owners_[slot]).sample, ": ",
             call_.source(kProbabilities), " gave ", number,
             ", but a step must return probabilities, as from a Softmax");
    if (std::isfinite(number)) throw ModelError(message);
    throw NumericError(message);
  }

  void write_results() {
    std::vector<Index> first_results{0};
    std::vector<Index> starts{0};
    std::vector<Index> path;
    std::vector<Real> scores;
    for (Beam& beam : beams_) {
      for (const Index result : beam.results()) {
        for (Index at = result; at >= 0; at = kept_[at].parent) path.push_back(at);
        std::reverse(path.begin() + starts.back(), path.end());
        starts.push_back(std::ssize(path));
        scores.push_back(static_cast<Real>(beam.final_score(result)));
      }
      first_results.push_back(std::ssize(scores));
    }
    const StructurePtr tokens = Structure::nested(first_results, starts, samples_.origins());
    call_.out(kScores) = Value::dense(Structure::sequences(first_results, samples_.origins()), 1);
    call_.out(kScores).reals = Array<Real>::copy_of(scores);
    Value& ids = call_.out(kTokens) = Value::id_column(tokens);
    Value& logarithms = call_.out(kLogProbabilities) = Value::dense(tokens, 1);
    ids.allocate();
    std::vector<Real> log_probabilities(path.size());
    const Array<Index> slots(std::ssize(path));
    for (Index i = 0; i < slots.size(); ++i) {
      const Extension& extension = kept_[path[i]];
      ids.ids[i] = extension.token;
      log_probabilities[i] = static_cast<Real>(extension.log_probability);
      slots[i] = step_starts_[extension.length - 1] + extension.slot;
    }
    logarithms.reals = Array<Real>::copy_of(log_probabilities);
    for (std::size_t i = 0; i < extras_.size(); ++i) {
      Value& extra = call_.out(kFirstExtra + static_cast<int>(i));
      extra = gather_samples(join(extras_[i]), slots, nullptr);
      extra.structure = extra.structure->level() == 0
                            ? tokens
                            : Structure::nested(starts, extra.structure->starts());
    }
  }

  const Call& call_;
  const BeamSettings& settings_;
  int memories_;
  const Structure& samples_;
  std::vector<Extension> kept_;
  std::vector<Beam> beams_;
  // For each slot of the current step.
  std::vector<Index> live_;
  std::vector<Index> owners_;
  // What each step gave, and the number of slots before it.
  std::vector<std::vector<Value>> extras_;
  std::vector<Index> step_starts_{0};
};

class BeamSearchOp final : public DriverOp {
 public:
  BeamSearchOp(const BeamSettings& settings, int memories)
      : DriverOp("beam_search",
                 {.per_step = true, .differentiable = false, .shape_only = input_bit(kSamples)}),
        settings_(settings),
        memories_(memories) {}

  void drive(Call& call, StepFunction step) const override {
    Search(call, settings_, memories_).run(step);
  }

 private:
  BeamSettings settings_;
  int memories_;
};

}  // namespace

int add_search(Var samples) {
  Graph& graph = *samples.graph;
  const int domain = graph.add_domain(samples.domain());
  const int plan = given(graph, {Kind::kIds, 1, 0, domain}).id;
  graph.domain(domain).plan = plan;
  graph.domain(domain).given = {plan};
  return domain;
}

BeamResults beam_search(Var samples, const BeamStep& step, const BeamSettings& settings) {
  Graph& graph = *samples.graph;
  std::vector<int>& given = graph.domain(step.token.domain()).given;
  given.push_back(step.token.id);
  std::vector<Var> inputs{samples.layout(), step.probabilities};
  for (const BeamStep::Memory& memory : step.memories) {
    given.push_back(memory.value.id);
    inputs.insert(inputs.end(), {memory.source, memory.boot});
  }
  std::vector<Type> types{restructured(samples, 2, 1, Kind::kIds), restructured(samples, 2, 1),
                          restructured(samples, 1, 1)};
  for (const Var& extra : step.extras) {
    inputs.push_back(extra);
    types.push_back(restructured(samples, 2, extra.width(), extra.kind()));
  }
  const std::vector<Var> results =
      graph.add(std::make_unique<BeamSearchOp>(settings, static_cast<int>(step.memories.size())),
                inputs, types);
  return {results[kTokens], results[kLogProbabilities], results[kScores],
          std::vector(results.begin() + kFirstExtra, results.end())};
}

}  // namespace sampan::ops
