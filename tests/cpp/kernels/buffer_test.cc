#include "sampan/base/buffer.h"

#include <doctest/doctest.h>

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "process.h"
#include "sampan/base/error.h"

namespace sampan::test {
namespace {

constexpr Index kMebibyte = Index{1} << 20;

TEST_CASE("buffers are aligned, writable to their end, and counted while they live") {
  const Index live = memory_statistics().live_bytes;
  for (const Index size : {0, 1, 63, 64, 65, 257, 4097, 262143, 262145, 3000001}) {
    const auto bytes = Array<char>::filled(size, 'x');
    CHECK(reinterpret_cast<std::uintptr_t>(bytes.data()) % 64 == 0);
    CHECK(memory_statistics().live_bytes >= live + size);
    CHECK(memory_statistics().peak_bytes >= live + size);
  }
  CHECK(memory_statistics().live_bytes == live);
}

TEST_CASE("a slice keeps its buffer alive") {
  Array<int> part;
  CHECK_FALSE(part.allocated());
  {
    const auto whole = Array<int>::copy_of(std::vector{1, 2, 3, 4});
    part = whole.slice({1, 3});
    CHECK_FALSE(part.unique());
  }
  CHECK(part.unique());
  CHECK(std::vector(part.begin(), part.end()) == std::vector{2, 3});
}

TEST_CASE("a repeated step asks the system for nothing" * doctest::skip(!kBuffersAreCached)) {
  const auto step = [](Index decay_weights) {
    std::vector<Array<char>> arrays;
    for (Index size = 1000; size < 20 * kMebibyte; size *= 3)
      arrays.emplace_back(size - (size * decay_weights / 100));
  };
  for (Index decay_weights = 0; decay_weights < 30; ++decay_weights) step(decay_weights);
  const Index allocations = memory_statistics().system_allocations;
  for (Index decay_weights = 0; decay_weights < 30; ++decay_weights) step(decay_weights);
  CHECK(memory_statistics().system_allocations == allocations);
}

TEST_CASE("a slightly larger request replaces the block that it outgrew" *
          doctest::skip(!kBuffersAreCached)) {
  // No other test leaves blocks of these sizes in the cache.
  constexpr Index kSmaller = 320 * kMebibyte;
  constexpr Index kLarger = 384 * kMebibyte;
  {
    const Buffer smaller(kSmaller, 1);
  }
  const Index cached = memory_statistics().cached_bytes;
  const Array<char> larger(kLarger);
  CHECK(memory_statistics().cached_bytes <= cached - kSmaller);
  for (const Index at : {Index{0}, kSmaller - 1, kSmaller, kLarger - 1}) larger[at] = 'x';
  CHECK(larger[kSmaller] == 'x');
}

TEST_CASE("ever larger requests do not pile up in the cache") {
  for (Index size = kMebibyte; size < 200 * kMebibyte; size += size / 5)
    const Buffer buffer(size, 1);
  const MemoryStatistics statistics = memory_statistics();
  CHECK(statistics.cached_bytes <= (statistics.peak_bytes * 3 / 2) + (32 * kMebibyte));
}

TEST_CASE("an impossible request throws MemoryError and changes nothing") {
  const Index live = memory_statistics().live_bytes;
  CHECK_THROWS_WITH_AS(Buffer(Index{1} << 50, 4), doctest::Contains("4503599627370496 bytes"),
                       MemoryError);
  CHECK_THROWS_AS(Buffer(INT64_MAX, 1), MemoryError);
  CHECK_THROWS_AS(Buffer(Index{1} << 62, 8), MemoryError);
  CHECK_THROWS_AS(Buffer(-1, 4), MemoryError);
  CHECK_THROWS_AS(checked_product(Index{1} << 32, Index{1} << 32), MemoryError);
  CHECK(checked_product(6, 7) == 42);
  CHECK(memory_statistics().live_bytes == live);
}

TEST_CASE("threads never get the same block") {
  std::atomic<int> clashes = 0;
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int number = 0; number < 4; ++number) {
    threads.emplace_back([&clashes, number] {
      for (int round = 0; round < 5000; ++round) {
        const auto items = Array<int>::filled(1 + (round % 300), number);
        if (std::count(items.begin(), items.end(), number) != items.size()) ++clashes;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(clashes == 0);
}

// AddressSanitizer's own allocator is not safe against this.
TEST_CASE("a child can allocate though another thread was doing so at the fork" *
          doctest::skip(!kBuffersAreCached)) {
  std::atomic<bool> stop = false;
  std::thread busy([&] {
    while (!stop) const Buffer buffer(100, 1);
  });
  for (int round = 0; round < 10; ++round)
    CHECK(holds_in_child([] { return Array<int>::filled(25, 3)[24] == 3; }));
  stop = true;
  busy.join();
}

}  // namespace
}  // namespace sampan::test
