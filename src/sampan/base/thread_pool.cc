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

#include "sampan/base/error.h"
#include "sampan/base/machine.h"
#include "sampan/base/spin.h"

namespace sampan {
namespace {

constexpr std::chrono::microseconds kSpinTime(60);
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
// tasks come from a counter, and at the end anyone takes the tasks of threads that have not come.
class Pool {
 public:
  // False, with nothing done, if the pool is busy.
  bool try_run(Index count, int threads, FunctionRef<void(Index)> task) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    start_workers(threads);
    Job job{
        .task = task, .count = count, .threads = std::min(threads, started_), .mode = float_mode()};
    job.number = ++jobs_;
    job.next_task.store(job.threads, std::memory_order_relaxed);
    job_ = &job;
    door_ = kOpen;
    for (int thread = 1; thread < job.threads; ++thread) {
      seats_[thread]->invitation = job.number;
      seats_[thread]->bell.ring();
    }
    take_part(job, 0);
    if (door_.fetch_sub(kOpen) != kOpen) caller_bell_.wait([&] { return door_ == 0; });
    busy_.store(false, std::memory_order_release);
    if (job.failure) std::rethrow_exception(job.failure);
    return true;
  }

 private:
  struct Job {
    FunctionRef<void(Index)> task;
    Index count = 0;
    int threads = 0;
    std::uint64_t mode = 0;
    Index number = 0;
    std::atomic<Index> next_task = 0;
    std::mutex failure_mutex;
    std::exception_ptr failure;
    Index failed_task = 0;
  };

  struct alignas(kCacheLine) Seat {
    std::atomic<Index> invitation = 0;  // the last job that wanted this thread
    std::atomic<Index> claimed = 0;     // the last job in which its own task was taken
    Bell bell;
  };

  static constexpr int kOpen = 2 * kMaxThreads;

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
    for (Index seen = 0;;) {
      seat.bell.wait([&] { return seat.invitation != seen; });
      seen = seat.invitation;
      if (!enter()) continue;
      if (thread < job_->threads) {
        set_float_mode(job_->mode);
        take_part(*job_, thread);
      }
      if (door_.fetch_sub(1) == 1) caller_bell_.ring();
    }
  }

  bool enter() {
    int door = door_;
    while (door >= kOpen) {
      if (door_.compare_exchange_weak(door, door + 1)) return true;
    }
    return false;
  }

  void take_part(Job& job, int thread) {
    if (thread == 0 || claim(job, thread)) run_task(job, thread);
    while (job.next_task.load(std::memory_order_relaxed) < job.count) {
      const Index task = job.next_task.fetch_add(1, std::memory_order_relaxed);
      if (task < job.count) run_task(job, task);
    }
    for (int other = job.threads - 1; other > 0; --other) {
      if (claim(job, other)) run_task(job, other);
    }
  }

  bool claim(const Job& job, int thread) {
    std::atomic<Index>& claimed = seats_[thread]->claimed;
    return claimed != job.number && claimed.exchange(job.number) != job.number;
  }

  static void run_task(Job& job, Index task) {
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
  Index jobs_ = 0;
  // The workers inside the job, plus kOpen while more may enter.
  alignas(kCacheLine) std::atomic<int> door_ = 0;
  Job* job_ = nullptr;
  alignas(kCacheLine) Bell caller_bell_;
  std::array<std::unique_ptr<Seat>, kMaxThreads> seats_;
};

std::atomic<int> chosen_threads = 0;
std::atomic<int> default_threads = 0;
// Never destroyed, so that it can be used until the process ends.
std::atomic<Pool*> current_pool = nullptr;

// A child of fork has none of the workers, and their locks may be held: it starts a new pool.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] {
  current_pool = nullptr;
  default_threads = 0;
});

Pool& pool() {
  Pool* existing = current_pool;
  if (existing != nullptr) return *existing;
  auto created = std::make_unique<Pool>();
  return current_pool.compare_exchange_strong(existing, created.get()) ? *created.release()
                                                                       : *existing;
}

int find_default_threads() {
  const char* variable = std::getenv("SAMPAN_NUM_THREADS");
  if (variable == nullptr || *variable == '\0') {
    return static_cast<int>(std::min<Index>(usable_cores(), kMaxThreads));
  }
  const std::string_view digits = variable;
  const char* end = digits.data() + digits.size();
  int count = 0;
  if (std::from_chars(variable, end, count).ptr != end || count < 1 || count > kMaxThreads) {
    throw Error(text("SAMPAN_NUM_THREADS is '", digits, "', but must be a whole number from 1 to ",
                     kMaxThreads));
  }
  return count;
}

}  // namespace

int thread_count() {
  if (const int chosen = chosen_threads; chosen != 0) return chosen;
  int count = default_threads;
  if (count == 0) default_threads = count = find_default_threads();
  return count;
}

void set_thread_count(int count) {
  if (count < 0 || count > kMaxThreads) {
    throw Error(text("the thread count is ", count, ", but must be from 1 to ", kMaxThreads,
                     ", or 0 for the default"));
  }
  default_threads = 0;
  chosen_threads = count;
}

void parallel_tasks(Index count, FunctionRef<void(Index)> task) {
  const Index threads = count > 1 ? std::min<Index>(count, thread_count()) : 1;
  if (threads > 1 && pool().try_run(count, static_cast<int>(threads), task)) return;
  for (Index i = 0; i < count; ++i) task(i);
}

void parallel_ranges(Index count, Index item_cost, FunctionRef<void(Range)> task, Index multiple) {
  if (count <= 0) return;
  const Index fewest_items =
      divide_up(kSmallestRangeCost, std::clamp<Index>(item_cost, 1, kSmallestRangeCost));
  const Index units = divide_up(count, multiple);
  const Index parts = std::min<Index>({thread_count(), count / fewest_items, units});
  if (parts <= 1) {
    task({0, count});
    return;
  }
  const auto boundary = [&](Index part) {
    return std::min(count, ((units / parts * part) + std::min(part, units % parts)) * multiple);
  };
  parallel_tasks(parts, [&](Index part) { task({boundary(part), boundary(part + 1)}); });
}

FlushDenormals::FlushDenormals() : saved_mode_(float_mode()) {
  set_float_mode(saved_mode_ | kFlushBits);
}

FlushDenormals::~FlushDenormals() { set_float_mode(saved_mode_); }

}  // namespace sampan
