#include "sampan/runtime/replicas.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace sampan {
namespace {

// Ends the work of a replica once another has failed.
struct Abandoned : std::exception {};

class Meeting {
 public:
  explicit Meeting(int members) : terms_(members) {}

  void sum(int member, std::span<double> numbers) {
    std::unique_lock lock(mutex_);
    terms_[member] = numbers;
    if (++present_ < terms_.size()) {
      const Index round = rounds_;
      changed_.wait(lock, [&] { return rounds_ != round || abandoned_; });
      if (rounds_ == round) {
        --present_;
        throw Abandoned();
      }
      return;
    }
    // In the members' order, so that who comes last changes no bit.
    const std::span<double> total = terms_.front();
    for (const std::span<double> term : std::span(terms_).subspan(1)) {
      std::transform(total.begin(), total.end(), term.begin(), total.begin(), std::plus<>());
    }
    for (const std::span<double> term : std::span(terms_).subspan(1)) {
      std::copy(total.begin(), total.end(), term.begin());
    }
    present_ = 0;
    ++rounds_;
    changed_.notify_all();
  }

  void abandon() {
    const std::scoped_lock lock(mutex_);
    abandoned_ = true;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::span<double>> terms_;
  std::size_t present_ = 0;
  Index rounds_ = 0;
  bool abandoned_ = false;
};

class Member final : public Communicator {
 public:
  Member(Meeting& meeting, int number) : meeting_(&meeting), number_(number) {}

  void sum(std::span<double> numbers) override { meeting_->sum(number_, numbers); }

 private:
  Meeting* meeting_;
  int number_;
};

// NCCL sums in place, so each term gets memory that nothing else refers to.
Value all_reduce(const std::vector<const Accelerator*>& gpus, std::vector<Value>& terms) {
  std::vector<Gpu*> devices;
  std::vector<Real*> arrays;
  const Index size = terms.front().size();
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    Array<Real>& reals = terms[i].reals;
    if (!reals.unique()) {
      const DeviceScope scope(gpus[i]);
      const Array<Real> own(size);
      copy_numbers(reals.data(), size, own.data());
      reals = own;
    }
    devices.push_back(&gpus[i]->gpu());
    arrays.push_back(reals.data());
  }
  gpus.front()->kernels().all_reduce(devices, arrays, size);
  return terms.front();
}

}  // namespace

void run_replicas(int members, FunctionRef<void(int member, Communicator& communicator)> work) {
  Meeting meeting(members);
  std::vector<std::exception_ptr> failures(members);
  const auto take_part = [&](int number) {
    try {
      Member member(meeting, number);
      work(number, member);
    } catch (const Abandoned&) {
      return;
    } catch (...) {
      failures[number] = std::current_exception();
      meeting.abandon();
    }
  };
  std::vector<std::thread> threads;
  try {
    for (int number = 1; number < members; ++number) threads.emplace_back(take_part, number);
    take_part(0);
  } catch (const std::exception&) {  // the system has no thread to give
    failures[0] = std::current_exception();
    meeting.abandon();
  }
  for (std::thread& thread : threads) thread.join();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

Value sum_over_gpus(const std::vector<const Accelerator*>& gpus, std::vector<Value> terms) {
  const auto is_dense_on_gpu = [](const Value& term) {
    return term.kind == Kind::kDense && gpu_of(term.reals) != nullptr;
  };
  if (std::all_of(terms.begin(), terms.end(), is_dense_on_gpu)) return all_reduce(gpus, terms);
  const Accelerator* target = gpu_of(terms.front().reals);
  for (Value& term : terms) term = moved_to(target, term);
  const DeviceScope scope(target);
  return sum(terms);
}

}  // namespace sampan
