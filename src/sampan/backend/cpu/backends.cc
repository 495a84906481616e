#include <cstdlib>

#include "sampan/backend/backend.h"
#include "sampan/backend/cpu/tables.h"
#include "sampan/base/error.h"

namespace sampan {
namespace {

using cpu::Isa;

Backend make_backend(std::string_view name, Isa /*isa*/) {
  return {
      .name = name,
      .device = Device::kCpu,
      .matrix = cpu::plain_kernels<MatrixKernels>(),
      .map = cpu::plain_kernels<MapKernels>(),
      .cells = cpu::plain_kernels<CellKernels>(),
      .rows = cpu::plain_kernels<RowKernels>(),
      .attention = cpu::plain_kernels<AttentionKernels>(),
      .update = cpu::plain_kernels<UpdateKernels>(),
  };
}

std::vector<const Backend*> find_backends() {
  std::vector<const Backend*> backends;
  const auto add = [&](std::string_view name, Isa isa) {
    backends.push_back(new Backend(make_backend(name, isa)));
  };
#if defined(__x86_64__)
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw");
  if (avx512) add("avx512", Isa::kAvx512);
  if (avx2) add("avx2", Isa::kAvx2);
#elif defined(__aarch64__)
  add("neon", Isa::kNeon);
#endif
  // Highway has no vector target below SSSE3, and the compiler vectorises the plain loops.
  add("baseline", Isa::kPlain);
  add("plain", Isa::kPlain);
  return backends;
}

const Backend& choose_backend() {
  const char* wanted = std::getenv("SAMPAN_ISA");
  if (wanted == nullptr || *wanted == '\0') return *cpu_backends().front();
  std::string accepted;
  for (const Backend* backend : cpu_backends()) {
    if (backend->name == wanted) return *backend;
    accepted += text(accepted.empty() ? "" : ", ", backend->name);
  }
  throw Error(text("SAMPAN_ISA is '", wanted, "', but this machine accepts only: ", accepted));
}

}  // namespace

// Never destroyed, so that kernels can run during static destruction.
const std::vector<const Backend*>& cpu_backends() {
  static const auto* const kBackends = new std::vector<const Backend*>(find_backends());
  return *kBackends;
}

const Backend& cpu_backend() {
  static const Backend& chosen = choose_backend();
  return chosen;
}

}  // namespace sampan
