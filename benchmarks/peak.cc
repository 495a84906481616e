// Prints the GFLOP/s of bare multiply-adds on all cores. Compile it for the machine that it
// measures.

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
// Enough independent chains to hide the latency, and few enough to stay in registers.
constexpr int kChains = 12;
constexpr int kRounds = 20'000'000;

using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

// Left to the scheduler, two new threads may share a core for the whole of a short run.
void multiply_and_add(int core) {
  cpu_set_t own;
  CPU_ZERO(&own);
  CPU_SET(core, &own);
  sched_setaffinity(0, sizeof own, &own);
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  Vector sums[kChains];
  for (Vector& sum : sums) sum = Vector{} + opaque;
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = (sum * factor) + factor;
  }
  for (const Vector& sum : sums) {
    for (int lane = 0; lane < kLanes; ++lane) opaque = sum[lane];
  }
}

}  // namespace

int main() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  const int cores = CPU_COUNT(&allowed);
  double best = 0;
  for (int attempt = 0; attempt < 30; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    {
      std::vector<std::jthread> threads;
      for (int core = 0; core < CPU_SETSIZE; ++core) {
        if (CPU_ISSET(core, &allowed)) threads.emplace_back(multiply_and_add, core);
      }
    }
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2e-9 * kLanes * kChains * kRounds * cores / seconds.count());
  }
  std::printf("%.1f\n", best);
}
