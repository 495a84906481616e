#pragma once

#include "sampan/base/function_ref.h"
#include "sampan/base/types.h"

namespace sampan {

constexpr int kMaxThreads = 1024;

// The threads that the engine uses, the caller included. By default SAMPAN_NUM_THREADS, else every
// core that the affinity mask and the cgroup quota allow.
int thread_count();
// How many of them can run at once: no more than those cores. The pool wakes only so many.
int running_thread_count();
// Lifts that limit, so that tests can race many threads on a small machine.
void allow_oversubscription(bool allowed);
// 0 restores the default. Throws Error outside [0, kMaxThreads].
void set_thread_count(int count);

// Calls task(0) ... task(count - 1) on the pool and the calling thread, and returns when all are
// done. Tasks must not wait for each other: a caller that finds the pool busy, or that is itself a
// task, runs them alone. If tasks throw, the exception of the lowest one is rethrown.
void parallel_tasks(Index count, FunctionRef<void(Index)> task);

// Splits [0, count) into at most thread_count() ranges and runs them as tasks. `item_cost` is the
// rough number of floats that an item touches; small jobs stay on the calling thread. Ranges begin
// at multiples of `multiple`. The split depends only on the arguments and thread_count().
void parallel_ranges(Index count, Index item_cost, FunctionRef<void(Range)> task,
                     Index multiple = 1);

// The same for work whose results and errors do not depend on the split. A thread that is done
// takes pieces of the others' ranges, which evens out items of unequal cost and cores of unequal
// speed.
void parallel_pieces(Index count, Index item_cost, FunctionRef<void(Range)> task,
                     Index multiple = 1);

// Flushes denormals to zero on this thread while it lives. Tasks run in their caller's mode.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  std::uint64_t saved_mode_;
};

}  // namespace sampan
