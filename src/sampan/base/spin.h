#pragma once

#include <chrono>

namespace sampan {

// Polls `ready` for at most `limit`, and returns whether it came true. For waits that are usually
// shorter than going to sleep and being woken.
template <class Condition>
bool spin_until(std::chrono::microseconds limit, const Condition& ready) {
  constexpr int kPollsPerClockReading = 32;
  if (ready()) return true;
  const auto deadline = std::chrono::steady_clock::now() + limit;
  do {
    for (int poll = 0; poll < kPollsPerClockReading; ++poll) {
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
      if (ready()) return true;
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace sampan
