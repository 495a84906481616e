#include "sampan/base/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "sampan/base/buffer.h"
#include "sampan/base/error.h"
#include "sampan/base/machine.h"
#include "sampan/base/single_thread.h"
#include "sampan/base/spin.h"

namespace sampan {
namespace {

// Longer than Python takes between two steps of a small model, since a wake-up would cost as much.
constexpr std::chrono::microseconds kSpinTime(250);
// A range of fewer floats costs less than handing it to another thread.
constexpr Index kSmallestRangeCost = 16384;
constexpr std::size_t kCacheLine = 64;

#if defined(__x86_64__)
constexpr std::uint64_t kFlushBits = 0x8040;  // flush-to-zero and denormals-are-zero
std::uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
void set_float_mode(std::uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr std::uint64_t kFlushBits = 1 << 24;
std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr std::uint64_t kFlushBits = 0;
std::uint64_t float_mode() { return 0; }
void set_float_mode(std::uint64_t /*mode*/) {}
#endif

// Lets one thread wait for a condition on atomics. Ringing costs no system call while it spins.
class Bell {
 public:
  void wait(FunctionRef<bool()> ready) {
    if (spin_until(kSpinTime, ready)) return;
    std::unique_lock lock(mutex_);
    asleep_ = true;
    rung_.wait(lock, ready);
    asleep_ = false;
  }

  // Call after making the condition true.
  void ring() {
    if (!asleep_) return;
    {
      const std::lock_guard lock(mutex_);
    }
    rung_.notify_one();
  }

 private:
  std::atomic<bool> asleep_ = false;
  std::mutex mutex_;
  std::condition_variable rung_;
};

// Threads inherit the signal mask. Workers block all but faults, so Ctrl-C reaches the host's own.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int kept : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, kept);
    pthread_sigmask(SIG_BLOCK, &blocked, &saved_);
  }
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;

 private:
  sigset_t saved_{};
};

// Thread i has the first claim on task i, so that it finds that task's data in its cache. Later
// tasks come from a counter, and at the end the caller takes those of threads that have not come.
// A short job costs what its cache lines take to cross between cores, so the whole exchange with a
// worker goes through one line, its seat.
class Pool {
 public:
  // False, with nothing done, if the pool is busy.
  bool try_run(Index count, int threads, FunctionRef<void(Index)> task) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    start_workers(threads);
    ParallelJob job{
        .task = task, .count = count, .threads = std::min(threads, started_), .mode = float_mode()};
    job.next_task.store(job.threads, std::memory_order_relaxed);
    for (int thread = 1; thread < job.threads; ++thread) {
      seats_[thread]->job = &job;
      seats_[thread]->state = State::kInvited;
      seats_[thread]->bell.ring();
    }
    take_part(job, 0);
    for (int thread = job.threads - 1; thread > 0; --thread) {
      if (seats_[thread]->take_invitation(State::kIdle)) run_task(job, thread);
    }
    for (int thread = 1; thread < job.threads; ++thread) {
      caller_bell_.wait([&] { return seats_[thread]->state == State::kIdle; });
    }
    busy_.store(false, std::memory_order_release);
    if (job.failure) std::rethrow_exception(job.failure);
    return true;
  }

 private:
  struct ParallelJob {
    FunctionRef<void(Index)> task;
    Index count = 0;
    int threads = 0;
    std::uint64_t mode = 0;
    std::atomic<Index> next_task = 0;
    std::mutex failure_mutex;
    std::exception_ptr failure;
    Index failed_task = 0;
  };

  enum class State : char { kIdle, kInvited, kWorking };

  struct alignas(kCacheLine) Seat {
    bool take_invitation(State next) {
      State expected = State::kInvited;
      return state == expected && state.compare_exchange_strong(expected, next);
    }

    std::atomic<State> state = State::kIdle;
    ParallelJob* job = nullptr;  // the worker's to read while it is working
    alignas(kCacheLine) Bell bell;
  };

  // If the system has no more threads to give, the pool makes do with those it has.
  void start_workers(int threads) noexcept {
    if (started_ >= threads || threads <= refused_) return;
    const BlockedSignals blocked;
    try {
      for (; started_ < threads; ++started_) {
        seats_[started_] = std::make_unique<Seat>();
        std::thread([this, thread = started_] { serve(thread); }).detach();
      }
    } catch (const std::exception&) {
      refused_ = threads;
    }
  }

  [[noreturn]] void serve(int thread) {
    Seat& seat = *seats_[thread];
    while (true) {
      seat.bell.wait([&] { return seat.state == State::kInvited; });
      if (!seat.take_invitation(State::kWorking)) continue;
      prefetch_captures(*seat.job);
      set_float_mode(seat.job->mode);
      take_part(*seat.job, thread);
      seat.state = State::kIdle;
      caller_bell_.ring();
    }
  }

  // What a task captures lies above the job on the caller's stack, as a chain of references.
  // Fetching those lines together spares a wait for each link.
  static void prefetch_captures(const ParallelJob& job) {
    constexpr std::size_t kLines = 16;
    for (std::size_t line = 0; line < kLines; ++line) {
      __builtin_prefetch(reinterpret_cast<const char*>(&job) + (line * kCacheLine));
    }
  }

  static void take_part(ParallelJob& job, int thread) {
    run_task(job, thread);
    while (job.next_task.load(std::memory_order_relaxed) < job.count) {
      const Index task = job.next_task.fetch_add(1, std::memory_order_relaxed);
      if (task < job.count) run_task(job, task);
    }
  }

  static void run_task(ParallelJob& job, Index task) {
    try {
      job.task(task);
    } catch (...) {
      const std::lock_guard lock(job.failure_mutex);
      if (job.failure && job.failed_task < task) return;
      job.failure = std::current_exception();
      job.failed_task = task;
    }
  }

  std::atomic<bool> busy_ = false;
  int started_ = 1;  // the caller is thread 0
  int refused_ = 0;
  alignas(kCacheLine) Bell caller_bell_;
  alignas(kCacheLine) std::array<std::unique_ptr<Seat>, kMaxThreads> seats_;
};

std::atomic<int> chosen_threads = 0;
std::atomic<int> default_threads = 0;
std::atomic<int> known_cores = 0;
std::atomic<bool> oversubscribes = false;
// Never destroyed, so that it can be used until the process ends.
std::atomic<Pool*> current_pool = nullptr;

// A child of fork has none of the workers, and their locks may be held: it starts a new pool.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] {
  current_pool = nullptr;
  default_threads = 0;
  known_cores = 0;
});

Pool& pool() {
  Pool* existing = current_pool;
  if (existing != nullptr) return *existing;
  auto created = std::make_unique<Pool>();
  return current_pool.compare_exchange_strong(existing, created.get()) ? *created.release()
                                                                       : *existing;
}

int core_count() {
  int count = known_cores;
  if (count == 0)
    known_cores = count = static_cast<int>(std::min<Index>(usable_cores(), kMaxThreads));
  return count;
}

int find_default_threads() {
  const char* variable = std::getenv("SAMPAN_NUM_THREADS");
  if (variable == nullptr || *variable == '\0') return core_count();
  const std::string_view digits = variable;
  const char* end = digits.data() + digits.size();
  int count = 0;
  if (std::from_chars(variable, end, count).ptr != end || count < 1 || count > kMaxThreads) {
    throw Error(text("SAMPAN_NUM_THREADS is '", digits, "', but must be a whole number from 1 to ",
                     kMaxThreads));
  }
  return count;
}

// Nearly equal parts of [0, count), which begin at multiples of `multiple`.
class EvenParts {
 public:
  EvenParts(Index count, Index item_cost, Index multiple, Index most)
      : count_(count),
        multiple_(multiple),
        units_(divide_up(count, multiple)),
        fewest_items_(
            divide_up(kSmallestRangeCost, std::clamp<Index>(item_cost, 1, kSmallestRangeCost))),
        parts_(std::max<Index>(1, std::min({most, count / fewest_items_, units_}))) {}

  Index size() const { return parts_; }
  Index fewest_items() const { return fewest_items_; }
  Range operator[](Index part) const { return {boundary(part), boundary(part + 1)}; }

 private:
  Index boundary(Index part) const {
    return std::min(count_,
                    ((units_ / parts_ * part) + std::min(part, units_ % parts_)) * multiple_);
  }

  Index count_;
  Index multiple_;
  Index units_;
  Index fewest_items_;
  Index parts_;
};

}  // namespace

int thread_count() {
  if (active_memory() != nullptr) return 1;  // a GPU takes each job whole
  if (SingleThreadScope::is_active()) return 1;
  if (const int chosen = chosen_threads; chosen != 0) return chosen;
  int count = default_threads;
  if (count == 0) default_threads = count = find_default_threads();
  return count;
}

int running_thread_count() {
  return oversubscribes ? thread_count() : std::min(thread_count(), core_count());
}

void allow_oversubscription(bool allowed) { oversubscribes = allowed; }

void set_thread_count(int count) {
  if (count < 0 || count > kMaxThreads) {
    throw Error(text("the thread count is ", count, ", but must be from 1 to ", kMaxThreads,
                     ", or 0 for the default"));
  }
  default_threads = 0;
  known_cores = 0;
  chosen_threads = count;
}

void parallel_tasks(Index count, FunctionRef<void(Index)> task) {
  const Index threads = count > 1 ? std::min<Index>(count, running_thread_count()) : 1;
  if (threads > 1 && pool().try_run(count, static_cast<int>(threads), task)) return;
  for (Index i = 0; i < count; ++i) task(i);
}

void parallel_ranges(Index count, Index item_cost, FunctionRef<void(Range)> task, Index multiple) {
  if (count <= 0) return;
  const EvenParts parts(count, item_cost, multiple, thread_count());
  parallel_tasks(parts.size(), [&](Index part) { task(parts[part]); });
}

void parallel_pieces(Index count, Index item_cost, FunctionRef<void(Range)> task, Index multiple) {
  constexpr Index kPiecesPerPart = 8;
  constexpr Index kFewestUnits = 8;
  if (count <= 0) return;
  const EvenParts parts(count, item_cost, multiple, running_thread_count());
  const Index longest = parts[0].size();
  const Index pieces =
      std::min(kPiecesPerPart, longest / std::max(parts.fewest_items(), kFewestUnits * multiple));
  if (parts.size() == 1 || pieces <= 1) {
    parallel_tasks(parts.size(), [&](Index part) { task(parts[part]); });
    return;
  }
  struct alignas(kCacheLine) Taken {
    std::atomic<Index> items = 0;
  };
  std::vector<Taken> taken(parts.size());
  const Index length = divide_up(longest, pieces * multiple) * multiple;
  // A thread begins with its own part, whose data it is likely to have in cache.
  parallel_tasks(parts.size(), [&](Index own) {
    for (Index i = 0; i < parts.size(); ++i) {
      const Index part = (own + i) % parts.size();
      const Range whole = parts[part];
      while (taken[part].items.load(std::memory_order_relaxed) < whole.size()) {
        const Index begin =
            whole.begin + taken[part].items.fetch_add(length, std::memory_order_relaxed);
        if (begin < whole.end) task({begin, std::min(whole.end, begin + length)});
      }
    }
  });
}

FlushDenormals::FlushDenormals() : saved_mode_(float_mode()) {
  set_float_mode(saved_mode_ | kFlushBits);
}

FlushDenormals::~FlushDenormals() { set_float_mode(saved_mode_); }

}  // namespace sampan
