#pragma once

#include <utility>

namespace sampan {

// While it lives, thread_count() is 1 on this thread, so that kernels take their jobs whole. It is
// for a thread whose peers are busy with work of their own.
class SingleThreadScope {
 public:
  SingleThreadScope() : outer_(std::exchange(flag(), true)) {}
  ~SingleThreadScope() { flag() = outer_; }
  SingleThreadScope(const SingleThreadScope&) = delete;
  SingleThreadScope& operator=(const SingleThreadScope&) = delete;

  static bool is_active() { return flag(); }

 private:
  static bool& flag() {
    thread_local bool active = false;
    return active;
  }

  bool outer_;
};

}  // namespace sampan
