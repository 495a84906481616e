#pragma once

// The steps of a scan as one launch. Samples never depend on each other, so they are dealt to teams
// of blocks, as they are to threads on the CPU, and each team runs all the commands for its own.

#include <optional>
#include <variant>

#include "sampan/backend/cuda/kernels/resident_matmul.h"

namespace sampan::cuda {

// A larger element-wise program is launched alone.
constexpr int kMostCommandArrays = 12;

struct Command {
  Index rows;
  std::variant<MatmulCommand, CopyCommand, ElementwiseCommand<kMostCommandArrays>, EpilogueCommand,
               LstmCommand, LstmGradientCommand, GruCommand, GruGradientCommand, SoftmaxCommand,
               SoftmaxGradientCommand, ScoresCommand, WeightedSumCommand>
      work;
};

// The ranges of these segments, counted from `origin`. The source's rows are optional.
void append_ranges(Segments segments, Index origin, const Index* source_rows,
                   std::vector<ScoreRange>& ranges);

class JoinedSteps final : public JoinedCalls {
 public:
  // Whether a matmul is better done here than by cuBLAS.
  static bool takes(const Matmul& matmul);

  // Launches what there is, if the tables might have no room for one more command with these.
  void make_room(const WeightView* weights = nullptr);
  // These give the numbers by which the next command refers to them.
  int number_of(const DeviceProgram& program);
  int number_of(const WeightView& weights);
  RowRanges ranges_of(Segments segments, Index origin, const Index* source_rows);
  void add(const Command& command) { commands_.push_back(command); }

  void launch() override;

 private:
  std::vector<Command> commands_;
  std::vector<DeviceProgram> programs_;
  std::vector<ScoreRange> ranges_;
  std::vector<WeightView> weights_;
};

inline bool joins_steps() { return thread_settings().joining == Joining::kSamples; }

// Adds the command that make(steps) gives.
template <class Make>
void join_step(Index rows, const Make& make, const WeightView* weights = nullptr) {
  if (rows == 0) return;
  selected_gpu().join<JoinedSteps>([&](JoinedSteps& steps) {
    steps.make_room(weights);
    steps.add({rows, make(steps)});
  });
}

// These two launch a command alone, unless the thread has promised that it is part of a step.
template <class Work>
void run_for_items(Index rows, Work work) {
  if (joins_steps()) return join_step(rows, [&](JoinedSteps& /*steps*/) { return work; });
  launch(rows, work.width, [=] SAMPAN_SHARED(Index r, Index j) { work.at({}, r, j); });
}

// With null starts, the command has its own ranges.
template <class Work>
void run_for_rows(Segments rows, Index origin, const Index* source_rows, BlockSize size,
                  Work work) {
  if (joins_steps()) {
    return join_step(rows.count, [&](JoinedSteps& steps) {
      if (rows.starts != nullptr) work.ranges = steps.ranges_of(rows, origin, source_rows);
      return work;
    });
  }
  std::vector<ScoreRange> ranges;
  if (rows.starts != nullptr) {
    append_ranges(rows, origin, source_rows, ranges);
    work.ranges.first = 0;
  }
  const Staged<ScoreRange> staged(ranges);
  const CommandTables tables{.ranges = staged.view()};
  launch_blocks(rows.count, size, [=] SAMPAN_SHARED(const Block& block) {
    work.of_row(tables, block, block.number());
  });
}

}  // namespace sampan::cuda
