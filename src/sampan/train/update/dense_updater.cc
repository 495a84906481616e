#include <algorithm>
#include <array>

#include "sampan/backend/backend.h"
#include "sampan/train/update/arrays.h"
#include "sampan/train/update/updater.h"

namespace sampan {
namespace {

// The rows in use cluster where the frequent ids are, so threads take a table in small tasks.
constexpr Index kTaskElements = 32768;
constexpr Index kCacheLineReals = 64 / sizeof(Real);
// Such rows gain nothing from being joined to their neighbours.
constexpr Index kWideRow = 64;

class DenseUpdater final : public Updater {
 public:
  using Updater::Updater;

  void prepare(const ParameterSet& /*parameters*/, const Value& gradient,
               const Progress& /*before*/) override {
    slots_.reserve(rows_);
    slots_.extend(rows_);
    if (gradient.kind == Kind::kRowSet && !all_rows_move() && !moving_.allocated()) {
      moving_ = zeros<bool>(rows_);
    }
  }

  void step(Real* weights, const Value& gradient, double gradient_scale,
            const Progress& now) override {
    const DenseUpdate job{step_constants(gradient_scale, now),
                          slots_.arrays(weights, gradient.reals.data()),
                          span_factors(now.batches == 1)};
    if (gradient.kind == Kind::kDense) {
      step_all(job);
    } else if (only_given_rows_move()) {
      step_given_rows(job, gradient.ids);
    } else if (!active_backend().blocks_for_cache) {
      active_backend().update->update_table(job.step, job.arrays, job.span(0, rows_ * width_, 0),
                                            gradient.ids, width_);
    } else {
      sweep(job, gradient.ids);
    }
    if (!slots_.has_sums()) return;
    parallel_ranges(rows_, 4 * width_, [&](Range rows) {
      slots_.add_to_sums(rows, weights + (rows.begin * width_), 1);
    });
  }

  void write_average(const Real* /*weights*/, Range elements, Index batches,
                     Real* out) const override {
    slots_.write_average(elements, batches, out);
  }

  void save(const std::string& prefix, OptimizerState& state) const override {
    slots_.save(prefix, state);
  }

  void restore(const std::string& prefix, const OptimizerState& saved, const Progress& now,
               const GrownTable* grown) override {
    if (now.steps == 0) return;
    slots_.restore(prefix, saved, grown != nullptr ? grown->saved_rows : rows_);
    any_row_may_have_state_ = true;
    if (grown == nullptr) return;
    slots_.reserve(rows_);
    slots_.extend(rows_);
    if (!slots_.has_sums()) return;
    // A new row is its own average.
    const Range added{grown->saved_rows, rows_};
    const Array<Real> weights =
        to_active_memory(grown->weights.slice({added.begin * width_, added.end * width_}));
    slots_.add_to_sums(added, weights.data(), now.window_batches);
    slots_.set_previous_sums(added, weights.data(), now.previous_window_batches);
  }

 private:
  struct DenseUpdate {
    UpdateStep step;
    UpdateArrays arrays;
    UpdateSpan factors;

    UpdateSpan span(Index first, Index count, Index gradient) const {
      return {count, first, first, gradient, factors.keep, factors.add, factors.batches};
    }
  };

  bool decays() const {
    return own_.decay > 0 || own_.has_proximal_decay() || settings_.weight_decay > 0;
  }
  bool all_rows_move() const { return decays() || any_row_may_have_state_; }

  // Whether a zero gradient changes neither a weight nor its state.
  bool only_given_rows_move() const {
    const Method method = settings_.method;
    const bool state_stays = method == Method::kMomentum || method == Method::kAdaGrad;
    return state_stays && own_.momentum == 0 && !decays();
  }

  void step_all(const DenseUpdate& job) {
    any_row_may_have_state_ = true;
    const auto update = [&](Range part) {
      const UpdateSpan span = job.span(part.begin, part.size(), part.begin);
      active_backend().update->update(job.step, job.arrays, {&span, 1});
    };
    parallel_ranges(rows_ * width_, 8, update, kCacheLineReals);
  }

  void step_given_rows(const DenseUpdate& job, const Array<Index>& ids) const {
    parallel_ranges(ids.size(), 8 * width_, [&](Range part) {
      SpanQueue queue(active_backend().update->update, job.step, job.arrays);
      for (Index i = part.begin; i < part.end; ++i) {
        queue.push_or_join(job.span(ids[i] * width_, width_, i * width_));
      }
      queue.flush();
    });
  }

  // One pass over the table that reads the row set in place. Without decay, a row that never had a
  // gradient has no state and would not change, so it is passed over.
  void sweep(const DenseUpdate& job, const Array<Index>& ids) const {
    const bool all_move = all_rows_move();
    const Index task_rows = divide_up(kTaskElements, std::max<Index>(width_, 1));
    parallel_tasks(divide_up(rows_, task_rows), [&](Index task) {
      const Range rows{task * task_rows, std::min((task + 1) * task_rows, rows_)};
      Index next = std::lower_bound(ids.begin(), ids.end(), rows.begin) - ids.begin();
      if (!all_move && width_ >= kWideRow) return sweep_wide_rows(job, rows, ids, next);
      SpanQueue queue(active_backend().update->update, job.step, job.arrays);
      for (Index row = rows.begin; row < rows.end; ++row) {
        if (next < ids.size() && ids[next] == row) {
          queue.push_or_join(job.span(row * width_, width_, next++ * width_));
          if (!all_move) moving_[row] = true;
        } else if (all_move || moving_[row]) {
          queue.push_or_join(job.span(row * width_, width_, -1));
        }
      }
      queue.flush();
    });
  }

  // One task of a sweep, with no branch on which rows move, since that cannot be predicted. `next`
  // is the first of the ids that is not below these rows.
  void sweep_wide_rows(const DenseUpdate& job, Range rows, const Array<Index>& ids,
                       Index next) const {
    bool* const moving = moving_.data();
    for (Index i = next; i < ids.size() && ids[i] < rows.end; ++i) moving[ids[i]] = true;
    std::array<Index, kTaskElements / kWideRow> listed;
    std::size_t count = 0;
    for (Index row = rows.begin; row < rows.end; ++row) {
      listed[count] = row;
      count += static_cast<std::size_t>(moving[row]);
    }
    SpanQueue queue(active_backend().update->update, job.step, job.arrays);
    const UpdateSpan any_row = job.span(0, width_, -1);
    for (const Index row : std::span(listed).first(count)) {
      const auto given = static_cast<Index>(next < ids.size() && ids[next] == row);
      UpdateSpan& span = queue.push(any_row);
      span.weights = span.state = row * width_;
      span.gradient = (given * ((next * width_) + 1)) - 1;
      next += given;
    }
    queue.flush();
  }

  bool any_row_may_have_state_ = false;
  Array<bool> moving_;  // otherwise, the rows that have had a gradient
};

}  // namespace

std::unique_ptr<Updater> make_dense_updater(const OptimizerSettings& settings,
                                            const ParameterSpec& spec) {
  return std::make_unique<DenseUpdater>(settings, spec);
}

}  // namespace sampan
