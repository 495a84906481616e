#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "sampan/base/types.h"

namespace sampan {

// Memory that this thread will soon use. While this lives, the thread's stepwise matmuls fetch that
// memory into the cache a little at a time, so that its use need not wait. It is only a hint.
class ReadAhead {
 public:
  struct Bytes {
    std::uintptr_t address = 0;
    Index size = 0;
  };

  ReadAhead() : outer_(std::exchange(of_thread(), this)) {}
  ~ReadAhead() { of_thread() = outer_; }
  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;

  // Null if the thread has none.
  static ReadAhead* current() { return of_thread(); }

  void clear() {
    wanted_.clear();
    next_ = 0;
    total_ = 0;
    expected_takes_ = std::max<Index>(std::exchange(takes_, 0), 1);
  }

  void add(const Real* items, Index count) {
    wanted_.push_back({reinterpret_cast<std::uintptr_t>(items), count * Index{sizeof(Real)}});
    total_ += wanted_.back().size;
  }

  // The next run of at most so many bytes, which is empty when all have been taken. Runs are
  // short enough to spread over half of the calls, if there are as many as before clear().
  Bytes take(Index most) {
    ++takes_;
    if (next_ == wanted_.size()) return {};
    Bytes& rest = wanted_[next_];
    const Bytes taken{rest.address,
                      std::min({most, rest.size, divide_up(2 * total_, expected_takes_)})};
    rest = {rest.address + taken.size, rest.size - taken.size};
    if (rest.size == 0) ++next_;
    return taken;
  }

 private:
  static ReadAhead*& of_thread() {
    thread_local ReadAhead* innermost = nullptr;
    return innermost;
  }

  ReadAhead* outer_;
  std::vector<Bytes> wanted_;
  std::size_t next_ = 0;
  Index total_ = 0;
  Index takes_ = 0;
  Index expected_takes_ = 1;
};

}  // namespace sampan
