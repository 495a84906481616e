#include "sampan/backend/cuda/kernels/steps.h"

#include <utility>

namespace sampan::cuda {
namespace {

// The GPU starts on so many commands while the host lists the next.
constexpr std::size_t kMostCommands = 2048;
constexpr std::size_t kMostPrograms = 16;
constexpr std::size_t kMostWeights = 12;
// Commands come to shared memory so many at a time.
constexpr int kCommandsAtOnce = 32;

// Where things lie in each block's shared memory. Its start is for the work of one command.
struct StepLayout {
  StepLayout(std::span<const WeightView> all, Index programs, int team_blocks)
      : weight_count(static_cast<int>(all.size())), program_count(static_cast<int>(programs)) {
    bytes = kTotalBytes * kMostThreads;
    for (int i = 0; i < weight_count; ++i) {
      weights[i] = {all[i].data, static_cast<int>(all[i].inner), static_cast<int>(all[i].columns),
                    all[i].transposed,
                    static_cast<int>(divide_up(all[i].columns, Index{4} * team_blocks))};
      bytes = std::max(bytes, weights[i].working_bytes());
    }
    const auto place = [&](Index size) {
      return static_cast<int>(std::exchange(bytes, bytes + (divide_up(size, 16) * 16)));
    };
    commands_at = place(kCommandsAtOnce * sizeof(Command));
    programs_at = place(programs * Index{sizeof(DeviceProgram)});
    for (int i = 0; i < weight_count; ++i) weights[i].offset = place(weights[i].bytes());
  }

  std::array<ResidentWeights, kMostWeights> weights{};
  int weight_count;
  int program_count;
  int commands_at = 0;
  int programs_at = 0;
  Index bytes = 0;
};

bool weights_fit(std::span<const WeightView> weights, Index programs, int team_blocks) {
  return StepLayout(weights, programs, team_blocks).bytes <= selected_gpu().limits().shared_bytes;
}

// One block alone waits for no other. Once there must be several, more cost nothing.
Teams choose_teams(std::span<const WeightView> weights, Index programs, Index rows) {
  const int processors = selected_gpu().limits().processors;
  int blocks = 1;
  while (blocks < processors && !weights_fit(weights, programs, blocks)) ++blocks;
  const Index rows_of_team = divide_up(rows, processors / blocks);
  const auto count = static_cast<int>(divide_up(rows, rows_of_team));
  constexpr int kMostGrowth = 2;
  const int more = std::min(processors / count, kMostGrowth * blocks);
  // With fewer columns a block has more partial sums, so it may need more room.
  return {count, blocks > 1 && weights_fit(weights, programs, more) ? more : blocks};
}

bool is_same_matrix(const WeightView& a, const WeightView& b) {
  return a.data == b.data && a.inner == b.inner && a.columns == b.columns &&
         a.transposed == b.transposed;
}

// The team's blocks take its rows in turn.
template <class Work>
SAMPAN_SHARED void run_own_rows(const Work& work, const CommandTables& tables, const Block& block,
                                TeamRows rows) {
  if constexpr (requires { work.width; }) {
    const Index width = work.width;
    block.each(rows.count * width, [&](Index i) { work.at(tables, rows[i / width], i % width); });
  } else {
    for (Index i = 0; i < rows.count; ++i) work.of_row(tables, block, rows[i]);
  }
}

template <std::size_t kKind = 1>
SAMPAN_SHARED void run_command(const Command& command, const CommandTables& tables,
                               const Block& block, TeamRows rows) {
  if constexpr (kKind < std::variant_size_v<decltype(command.work)>) {
    if (const auto* work = std::get_if<kKind>(&command.work))
      return run_own_rows(*work, tables, block, rows);
    run_command<kKind + 1>(command, tables, block, rows);
  }
}

struct StepKernel {
  StepLayout layout;
  View<const Command> commands;
  int command_count;
  CommandTables tables;
  int teams;
  int team_blocks;

  constexpr static TeamRows rows_from(Index first, Index stride, Index rows) {
    return {first, stride, rows <= first ? 0 : divide_up(rows - first, stride)};
  }

  SAMPAN_SHARED void operator()(Team& team) const {
    team.each([&](const Block& block) {
      const View<DeviceProgram> programs = block.shared<DeviceProgram>(layout.programs_at);
      block.each(layout.program_count, [&](int i) { programs[i] = tables.programs[i]; });
      for (int i = 0; i < layout.weight_count; ++i) layout.weights[i].load(block);
    });
    bool after_matmul = false;
    for (int done = 0; done < command_count; done += kCommandsAtOnce) {
      const int count = least(kCommandsAtOnce, command_count - done);
      team.each([&](const Block& block) {
        const View<Command> next = block.shared<Command>(layout.commands_at);
        block.wait();
        block.each(count, [&](int i) { next[i] = commands[done + i]; });
      });
      for (int i = 0; i < count; ++i) {
        const Command& command = team.any().shared<Command>(layout.commands_at)[i];
        if (command.rows <= team.number()) continue;
        // A matmul divides the work by columns, and all other commands by rows.
        const MatmulCommand* const matmul = std::get_if<MatmulCommand>(&command.work);
        if (matmul != nullptr || after_matmul) team.meet();
        after_matmul = matmul != nullptr;
        team.each([&](const Block& block) {
          const CommandTables own{block.shared<DeviceProgram>(layout.programs_at), tables.ranges};
          if (matmul != nullptr) {
            return matmul->run(own, layout.weights[matmul->weights], block,
                               rows_from(team.number(), teams, command.rows));
          }
          run_command(command, own, block,
                      rows_from(team.number() + (block.number() * teams),
                                Index{teams} * team_blocks, command.rows));
        });
      }
    }
  }
};

}  // namespace

void append_ranges(Segments segments, Index origin, const Index* source_rows,
                   std::vector<ScoreRange>& ranges) {
  for (Index i = 0; i < segments.count; ++i) {
    ranges.push_back({segments.starts[i] - origin, segments.starts[i + 1] - origin,
                      source_rows != nullptr ? source_rows[i] : 0});
  }
}

bool JoinedSteps::takes(const Matmul& matmul) {
  // Beyond these, cuBLAS's faster arithmetic makes up for the launches.
  constexpr Index kMostWeightItems = Index{1} << 22;
  constexpr Index kMostProducts = Index{1} << 27;
  const Index items = matmul.inner * matmul.columns;
  if (items > kMostWeightItems || matmul.rows * items > kMostProducts) return false;
  return weights_fit({&matmul.weights, 1}, kMostPrograms, selected_gpu().limits().processors);
}

void JoinedSteps::make_room(const WeightView* weights) {
  bool is_full = commands_.size() == kMostCommands || programs_.size() == kMostPrograms;
  const auto is_known = [&](const WeightView& known) { return is_same_matrix(known, *weights); };
  if (!is_full && weights != nullptr && std::none_of(weights_.begin(), weights_.end(), is_known)) {
    std::vector<WeightView> more = weights_;
    more.push_back(*weights);
    is_full = more.size() > kMostWeights ||
              !weights_fit(more, kMostPrograms, selected_gpu().limits().processors);
  }
  if (!is_full) return;
  launch();
  commands_.clear();
  programs_.clear();
  ranges_.clear();
  weights_.clear();
}

int JoinedSteps::number_of(const DeviceProgram& program) {
  const auto number = std::find(programs_.begin(), programs_.end(), program) - programs_.begin();
  if (number == std::ssize(programs_)) programs_.push_back(program);
  return static_cast<int>(number);
}

int JoinedSteps::number_of(const WeightView& weights) {
  const auto is_known = [&](const WeightView& known) { return is_same_matrix(known, weights); };
  const auto number = std::find_if(weights_.begin(), weights_.end(), is_known) - weights_.begin();
  if (number == std::ssize(weights_)) weights_.push_back(weights);
  return static_cast<int>(number);
}

RowRanges JoinedSteps::ranges_of(Segments segments, Index origin, const Index* source_rows) {
  const RowRanges result{std::ssize(ranges_)};
  append_ranges(segments, origin, source_rows, ranges_);
  return result;
}

void JoinedSteps::launch() {
  Index rows = 0;
  for (const Command& command : commands_) rows = std::max(rows, command.rows);
  if (rows == 0) return;
  Teams teams = choose_teams(weights_, std::ssize(programs_), rows);
  const StepLayout layout(weights_, std::ssize(programs_), teams.blocks);
  const Lists lists(commands_, programs_, ranges_,
                    std::vector<Meetings>(teams.blocks > 1 ? teams.count : 0));
  teams.size = {kMostThreads, layout.bytes};
  teams.meetings = lists.view<3>();
  launch_teams(teams, StepKernel{layout,
                                 lists.view<0>(),
                                 static_cast<int>(commands_.size()),
                                 {lists.view<1>(), lists.view<2>()},
                                 teams.count,
                                 teams.blocks});
}

}  // namespace sampan::cuda
