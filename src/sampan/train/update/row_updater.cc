#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "sampan/backend/backend.h"
#include "sampan/backend/rows.h"
#include "sampan/train/update/arrays.h"
#include "sampan/train/update/updater.h"

namespace sampan {
namespace {

constexpr Index kPrefetchRows = 16;
constexpr Index kBlockRows = 64;
// A row costs about this many more floats' time, for being far from the last.
constexpr Index kRowCost = 64;
// Room for slots grows by this factor, from about the least size. Unused room is never paged in.
constexpr Index kGrowth = 8;
constexpr Index kLeastElements = Index{1} << 20;
// Under Momentum(sparse=True), missed steps are forgotten whenever a velocity has faded this much.
constexpr double kLongestDecay = 1e6;

// 1 + ratio + ... + ratio^(terms - 1)
double geometric_sum(double ratio, Index terms) {
  const auto n = static_cast<double>(terms);
  return ratio == 1 ? n : (1 - std::pow(ratio, n)) / (1 - ratio);
}

// A row gets a slot when it is first touched, so state is packed and grows with the rows in use.
// What a skipped row is owed (weight decay, decay of its state, its share of the average) follows
// from the step that last touched it, and is settled when it is next touched.
class RowUpdater final : public Updater {
 public:
  using Updater::Updater;

  void prepare(const ParameterSet& parameters, const Value& gradient,
               const Progress& before) override {
    if (!has_slots()) return;
    if (!slot_after_.allocated()) slot_after_ = zeros<Index>(rows_);
    // A row with no slot must equal its own average, which weight decay would undo.
    if (slots_.has_sums() && decays_untouched_rows() && slots_.count() < rows_) {
      find_slots(parameters, Value::matrix(rows_, width_), before);
    }
    find_slots(parameters, gradient, before);
  }

  void step(Real* weights, const Value& gradient, double gradient_scale,
            const Progress& now) override {
    const UpdateStep constants = step_constants(gradient_scale, now);
    const UpdateArrays arrays = slots_.arrays(weights, gradient.reals.data());
    const UpdateSpan usual = span_factors(false);
    const bool slotted = has_slots();
    const bool timed = is_timed();
    parallel_pieces(given_rows(gradient), (8 * width_) + kRowCost, [&](Range part) {
      SpanQueue queue(active_backend().update->update, constants, arrays);
      for (Index i = part.begin; i < part.end; ++i) {
        if (timed && i + kPrefetchRows < part.end) {
          __builtin_prefetch(&touched_at_[batch_slots_[i + kPrefetchRows]]);
        }
        UpdateSpan& span = queue.push(usual);
        if (timed) span = span_after_skipping(usual, touched_at_[batch_slots_[i]], now);
        span.weights = given_row(gradient, i) * width_;
        span.state = slotted ? batch_slots_[i] * width_ : 0;
        span.gradient = i * width_;
      }
      queue.flush();
      if (!timed) return;
      for (Index i = part.begin; i < part.end; ++i) {
        if (slots_.has_sums()) settle_sums(batch_slots_[i], weights, now);
        touched_at_[batch_slots_[i]] = now.steps;
      }
    });
    const auto since_forgetting = static_cast<double>(now.steps - forgotten_at_);
    if (own_.late_momentum && std::pow(own_.momentum, -since_forgetting) > kLongestDecay) {
      forgotten_at_ = now.steps;
    }
  }

  bool owes_weight_decay(const Progress& now) const override {
    return own_.has_proximal_decay() && decayed_at_ < now.steps;
  }

  void decay_all_weights(Real* weights, const Progress& now) override {
    const UpdateStep constants = step_constants(1, now);
    const bool all_rows = decays_untouched_rows();
    const UpdateArrays arrays = all_rows ? UpdateArrays{weights} : slots_.arrays(weights, nullptr);
    parallel_ranges(all_rows ? rows_ : slots_.count(), 4 * width_, [&](Range part) {
      SpanQueue queue(active_backend().update->decay_weights, constants, arrays);
      for (Index i = part.begin; i < part.end; ++i) {
        const Index row = all_rows ? i : row_of_[i];
        const Index slot = all_rows ? slot_after_[i] - 1 : i;
        const Index touched_at = slot < 0 ? 0 : touched_at_[slot];
        const Index owed = now.steps - std::max(touched_at, decayed_at_);
        if (owed == 0 || (touched_at == 0 && !all_rows)) continue;
        queue.push({width_, row * width_, slot * width_, -1, 1, 1, static_cast<Real>(owed)});
      }
      queue.flush();
    });
    decayed_at_ = now.steps;
  }

  void complete_sums(const Real* weights, const Progress& now) override {
    if (summed_at_ == now.steps) return;
    parallel_ranges(slots_.count(), (4 * width_) + kRowCost, [&](Range part) {
      for (Index slot = part.begin; slot < part.end; ++slot) settle_sums(slot, weights, now);
    });
    summed_at_ = now.steps;
  }

  void write_average(const Real* weights, Range elements, Index batches, Real* out) const override {
    for (Index at = elements.begin; at < elements.end;) {
      const Index column = at % width_;
      const Index count = std::min(width_ - column, elements.end - at);
      const Index slot = slot_after_[at / width_] - 1;
      if (slot < 0) {
        copy_numbers(weights + at, count, out);
      } else {
        const Index first = (slot * width_) + column;
        slots_.write_average({first, first + count}, batches, out);
      }
      at += count;
      out += count;
    }
  }

  void save(const std::string& prefix, OptimizerState& state) const override {
    const Index count = slots_.count();
    state.integers[prefix + "row_count"] = array_of({count});
    state.integers[prefix + "settled_at"] = array_of({decayed_at_, summed_at_, forgotten_at_});
    slots_.save(prefix, state);
    if (count == 0) return;
    state.integers[prefix + "rows"] = row_of_.slice({0, count});
    if (is_timed()) state.integers[prefix + "touched_at"] = touched_at_.slice({0, count});
  }

  void restore(const std::string& prefix, const OptimizerState& saved, const Progress& now,
               const GrownTable* /*grown*/) override {
    // State that today's settings do not need is dropped.
    const Index count = has_slots() ? saved_counts(saved, prefix + "row_count", 1, rows_)[0] : 0;
    const Array<Index> settled_at = saved_counts(saved, prefix + "settled_at", 3, now.steps);
    decayed_at_ = settled_at[0];
    summed_at_ = settled_at[1];
    forgotten_at_ = settled_at[2];
    slots_.restore(prefix, saved, count);
    if (has_slots()) slot_after_ = zeros<Index>(rows_);
    if (count == 0) return;
    row_of_ = saved_counts(saved, prefix + "rows", count, rows_ - 1);
    if (is_timed()) touched_at_ = saved_counts(saved, prefix + "touched_at", count, now.steps);
    for (Index slot = 0; slot < count; ++slot) {
      if (std::exchange(slot_after_[row_of_[slot]], slot + 1) == 0) continue;
      throw FormatError(text("the optimizer's saved array '", prefix, "rows' holds row ",
                             row_of_[slot], " twice"));
    }
  }

 private:
  static Index given_rows(const Value& gradient) {
    return gradient.kind == Kind::kRowSet ? gradient.ids.size() : gradient.rows;
  }

  static Index given_row(const Value& gradient, Index i) {
    return gradient.kind == Kind::kRowSet ? gradient.ids[i] : i;
  }

  bool velocity_decays() const {
    return settings_.method == Method::kDecayedAdaGrad || settings_.method == Method::kRmsProp;
  }

  // Whether it matters when a row was last touched.
  bool is_timed() const {
    return velocity_decays() || own_.has_proximal_decay() || own_.late_momentum ||
           slots_.has_sums();
  }

  bool has_slots() const { return is_timed() || slots_.has_moments(); }

  // Under the adaptive rules, a row has no rate of its own until it is touched.
  bool decays_untouched_rows() const {
    return own_.has_proximal_decay() &&
           (settings_.method == Method::kMomentum || settings_.is_adam_like());
  }

  void reserve_slots(Index needed) {
    Index capacity = rows_;
    while (capacity / kGrowth >= needed && capacity / kGrowth * width_ >= kLeastElements) {
      capacity /= kGrowth;
    }
    slots_.reserve(capacity);
    reserve(row_of_, slots_.count(), capacity);
    if (is_timed()) reserve(touched_at_, slots_.count(), capacity);
  }

  // Fills that part of batch_slots_. Lists the places of the rows that have none, and counts them.
  Index look_up_slots(const Value& gradient, Range part, Index* lacking) const {
    constexpr Index kAhead = 3 * kPrefetchRows;
    const Index last = given_rows(gradient) - 1;
    Index found = 0;
    for (Index i = part.begin; i < part.end; ++i) {
      __builtin_prefetch(&slot_after_[given_row(gradient, std::min(i + kAhead, last))], 0, 2);
      const Index slot = slot_after_[given_row(gradient, i)] - 1;
      batch_slots_[i] = slot;
      lacking[found] = i;
      found += static_cast<Index>(slot < 0);
    }
    return found;
  }

  // Fills batch_slots_. A new slot says "never touched", so giving one out changes no result.
  void find_slots(const ParameterSet& parameters, const Value& gradient, const Progress& before) {
    const Index count = given_rows(gradient);
    const Index first_new = slots_.count();
    const Value table = slots_.has_sums() ? parameters.value(name_) : Value();
    batch_slots_ = Array<Index>(count);
    reserve_slots(first_new + count);

    // Each block of rows lists those that have no slot, and then numbers them from its first.
    const Index blocks = divide_up(count, kBlockRows);
    const Array<Index> lacking(count);
    std::vector<Index> firsts(blocks + 1);
    const auto for_blocks = [&](FunctionRef<void(Index)> task) {
      const auto run = [&](Range part) {
        for (Index at = part.begin; at < part.end; at += kBlockRows) task(at / kBlockRows);
      };
      parallel_pieces(count, kRowCost, run, kBlockRows);
    };
    for_blocks([&](Index block) {
      const Range part{block * kBlockRows, std::min(count, (block + 1) * kBlockRows)};
      firsts[block] = look_up_slots(gradient, part, &lacking[part.begin]);
    });
    std::exclusive_scan(firsts.begin(), firsts.end(), firsts.begin(), first_new);
    const Index end = firsts.back();
    if (end == first_new) return;
    for_blocks([&](Index block) {
      const Index* next = &lacking[block * kBlockRows];
      for (Index slot = firsts[block]; slot < firsts[block + 1]; ++slot, ++next) {
        const Index row = given_row(gradient, *next);
        batch_slots_[*next] = slot;
        row_of_[slot] = row;
        slot_after_[row] = slot + 1;
      }
    });
    slots_.extend(end);
    if (is_timed()) fill_zeros(touched_at_.data() + first_new, end - first_new);
    if (slots_.has_sums()) start_sums({first_new, end}, table.reals.data(), before);
  }

  // Rows that had no slot have had one value all along.
  void start_sums(Range slots, const Real* weights, const Progress& before) {
    const Index summed = before.window_batches - (before.steps - summed_at_);
    const Index at_once = divide_up(kLeastElements, std::max<Index>(width_, 1));
    for (Index first = slots.begin; first < slots.end; first += at_once) {
      const Range part{first, std::min(first + at_once, slots.end)};
      const Array<Real> rows(part.size() * width_);
      active_backend().rows->gather(weights, &row_of_[first], part.size(), width_, rows.data());
      slots_.add_to_sums(part, rows.data(), summed);
      slots_.set_previous_sums(part, rows.data(), before.previous_window_batches);
    }
  }

  void settle_sums(Index slot, const Real* weights, const Progress& now) {
    const Index owed = now.steps - std::max(touched_at_[slot], summed_at_);
    slots_.add_to_sums({slot, slot + 1}, weights + (row_of_[slot] * width_), owed);
  }

  UpdateSpan span_after_skipping(UpdateSpan span, Index touched_at, const Progress& now) const {
    const auto rest = static_cast<double>(now.steps - touched_at);
    span.batches = static_cast<Real>(now.steps - std::max(touched_at, decayed_at_));
    if (velocity_decays()) {
      span.keep = static_cast<Real>(std::pow(settings_.rho, rest));
      if (touched_at == 0) span.add = 1;
    } else if (own_.late_momentum && touched_at > 0) {
      const double momentum = own_.momentum;
      const Index start = std::max(touched_at, forgotten_at_);
      const double decayed = std::pow(momentum, static_cast<double>(start - touched_at + 1));
      span.keep = static_cast<Real>(std::pow(momentum, rest));
      span.add = static_cast<Real>(decayed * geometric_sum(momentum, now.steps - start));
    }
    return span;
  }

  Array<Index> slot_after_;   // by row: its slot plus one, or 0
  Array<Index> row_of_;       // by slot
  Array<Index> touched_at_;   // by slot: a step, or 0 for never
  Array<Index> batch_slots_;  // of the rows of the prepared gradient
  // The steps up to which every row is settled.
  Index decayed_at_ = 0;
  Index summed_at_ = 0;
  Index forgotten_at_ = 0;
};

}  // namespace

std::unique_ptr<Updater> make_row_updater(const OptimizerSettings& settings,
                                          const ParameterSpec& spec) {
  return std::make_unique<RowUpdater>(settings, spec);
}

}  // namespace sampan
