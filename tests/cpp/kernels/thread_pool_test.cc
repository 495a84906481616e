#include "sampan/base/thread_pool.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <limits>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "process.h"
#include "sampan/base/error.h"
#include "sampan/base/machine.h"

namespace sampan::test {
namespace {

using namespace std::chrono_literals;

struct Threads {
  explicit Threads(int count) { set_thread_count(count); }
  ~Threads() { set_thread_count(0); }  // NOLINT(bugprone-exception-escape)
};

bool runs_each_task_once(Index count) {
  std::vector<int> calls(count);
  parallel_tasks(count, [&](Index task) { ++calls[task]; });
  return std::count(calls.begin(), calls.end(), 1) == count;
}

// Whether `count` tasks were all running at once, so each on a thread of its own.
bool run_together(Index count, FunctionRef<void()> then) {
  std::atomic<Index> arrived = 0;
  std::atomic<Index> met = 0;
  parallel_tasks(count, [&](Index) {
    ++arrived;
    for (int wait = 0; arrived < count && wait < 20000; ++wait) std::this_thread::sleep_for(1ms);
    if (arrived == count) ++met;
    then();
  });
  return met == count;
}

TEST_CASE("every task runs once, even with far more threads than cores") {
  for (const int count : {1, 2, 3, 48}) {
    const Threads threads(count);
    bool right = true;
    for (int round = 0; round < 300; ++round) right &= runs_each_task_once(round % 70);
    CHECK(right);
  }
}

TEST_CASE("ranges cover their items at the given multiples") {
  const Threads threads(5);
  for (const Index count : {0, 1, 7, 48, 1001}) {
    for (const Index multiple : {1, 6, 2000}) {
      std::mutex mutex;
      std::vector<Range> ranges;
      parallel_ranges(
          count, INT64_MAX,
          [&](Range range) {
            const std::lock_guard lock(mutex);
            ranges.push_back(range);
          },
          multiple);
      CHECK(static_cast<Index>(ranges.size()) == std::min<Index>(5, divide_up(count, multiple)));
      std::sort(ranges.begin(), ranges.end(), [](Range a, Range b) { return a.begin < b.begin; });
      Index end = 0;
      for (const Range range : ranges) {
        CHECK((range.begin == end && range.begin % multiple == 0 && !range.empty()));
        end = range.end;
      }
      CHECK(end == count);
    }
  }
}

TEST_CASE("a small job is not split") {
  const Threads threads(4);
  std::atomic<int> calls = 0;
  parallel_ranges(100, 10, [&](Range) { ++calls; });
  CHECK(calls == 1);
}

TEST_CASE("the exception of the lowest task is rethrown, and the pool lives on") {
  for (const int count : {1, 4}) {
    const Threads threads(count);
    const auto task = [](Index number) {
      if (number == 2) std::this_thread::sleep_for(2ms);
      if (number >= 2) throw DataError(text("task ", number));
    };
    CHECK_THROWS_WITH_AS(parallel_tasks(20, task), "task 2", DataError);
    CHECK(run_together(count, [] {}));
  }
}

TEST_CASE("a task may start tasks of its own") {
  const Threads threads(3);
  std::atomic<int> right = 0;
  CHECK(run_together(3, [&] { right += runs_each_task_once(9) ? 1 : 0; }));
  CHECK(right == 3);
}

TEST_CASE("a caller that finds the pool busy does not wait for it") {
  const Threads threads(2);
  std::atomic<int> right = 0;
  parallel_tasks(
      2, [&](Index) { std::thread([&] { right += runs_each_task_once(9) ? 1 : 0; }).join(); });
  CHECK(right == 2);
}

TEST_CASE("several callers can compete for the pool") {
  const Threads threads(3);
  std::atomic<int> wrong = 0;
  const auto call = [&] {
    for (int round = 0; round < 2000; ++round)
      wrong += runs_each_task_once(2 + (round % 5)) ? 0 : 1;
  };
  std::thread first(call);
  std::thread second(call);
  call();
  first.join();
  second.join();
  CHECK(wrong == 0);
}

TEST_CASE("a child of fork gets workers of its own") {
  const Threads threads(3);
  CHECK(run_together(3, [] {}));
  std::this_thread::sleep_for(10ms);
  CHECK(holds_in_child([] { return run_together(3, [] {}); }));
  CHECK(run_together(3, [] {}));
}

TEST_CASE("pieces cover every item once") {
  const Threads threads(3);
  for (const Index count : {0, 1, 23, 5000}) {
    for (const Index multiple : {1, 12}) {
      std::vector<std::atomic<int>> calls(count);
      std::atomic<int> misplaced = 0;
      parallel_pieces(
          count, 1000,
          [&](Range part) {
            if (part.begin % multiple != 0) ++misplaced;
            for (Index i = part.begin; i < part.end; ++i) ++calls[i];
          },
          multiple);
      CHECK(std::count(calls.begin(), calls.end(), 1) == count);
      CHECK(misplaced == 0);
    }
  }
}

TEST_CASE("the others finish the range of a thread that is held up") {
  const Threads threads(2);
  constexpr Index kCount = 5000;
  std::atomic<Index> done = 0;
  Index held_up = 0;
  parallel_pieces(kCount, 1000, [&](Range part) {
    done += part.size();
    if (part.begin != 0) return;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    while (done < kCount && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    held_up = done == kCount ? part.size() : kCount;
  });
  CHECK(held_up < kCount / 4);
}

TEST_CASE("no more threads run than there are cores") {
  const Threads threads(kMaxThreads);
  allow_oversubscription(false);
  std::vector<std::thread::id> runners(kMaxThreads);
  parallel_tasks(kMaxThreads, [&](Index task) {
    runners[task] = std::this_thread::get_id();
    std::this_thread::yield();
  });
  allow_oversubscription(true);
  CHECK(std::ssize(std::set(runners.begin(), runners.end())) <= usable_cores());
}

TEST_CASE("idle workers sleep, and wake for the next job") {
  const Threads threads(4);
  CHECK(run_together(4, [] {}));
  bool quiet = false;
  for (int attempt = 0; attempt < 100 && !quiet; ++attempt) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(50ms);
    quiet = std::clock() - before < CLOCKS_PER_SEC / 200;
  }
  CHECK(quiet);
  CHECK(run_together(4, [] {}));
}

TEST_CASE("tasks flush denormals exactly when their caller does") {
  const Threads threads(3);
  std::atomic<int> flushed = 0;
  const auto halve = [&] {
    const volatile float smallest = std::numeric_limits<float>::min();
    if (smallest / 2 == 0) ++flushed;
  };
  {
    const FlushDenormals flush;
    CHECK(run_together(3, halve));
  }
  CHECK(flushed == 3);
  CHECK(run_together(3, halve));
  CHECK(flushed == 3);
}

TEST_CASE("a bad thread count is refused") {
  const Threads threads(3);
  CHECK_THROWS_AS(set_thread_count(-1), Error);
  CHECK_THROWS_AS(set_thread_count(kMaxThreads + 1), Error);
  CHECK(thread_count() == 3);
}

TEST_CASE("SAMPAN_NUM_THREADS sets the default, if it is a number in range") {
  CHECK(holds_in_child(
      [] { return setenv("SAMPAN_NUM_THREADS", "7", 1) == 0 && thread_count() == 7; }));
  for (const char* bad : {"0", "-2", "4x", "many", "1025", "99999999999999999999"}) {
    CHECK(holds_in_child([=] {
      setenv("SAMPAN_NUM_THREADS", bad, 1);
      try {
        thread_count();
      } catch (const Error& error) {
        return std::string_view(error.what()).find(bad) != std::string_view::npos;
      }
      return false;
    }));
  }
}

}  // namespace
}  // namespace sampan::test
