#include "sampan/backend/cpu/backends.h"

#include <cstdlib>

#include "sampan/backend/cpu/tables.h"
#include "sampan/base/error.h"

namespace sampan {
namespace {

using cpu::Isa;

Backend make_backend(std::string_view name, Isa isa) {
  return {
      .name = name,
      .device = Device::kCpu,
      .matmul = cpu::kernels_for<MatmulKernels>(isa),
      .elementwise = cpu::kernels_for<ElementwiseKernels>(isa),
      .cells = cpu::kernels_for<CellKernels>(isa),
      .rows = cpu::kernels_for<RowKernels>(isa),
      .attention = cpu::kernels_for<AttentionKernels>(isa),
      .update = cpu::kernels_for<UpdateKernels>(isa),
      .convolution = cpu::kernels_for<ConvolutionKernels>(isa),
      .pooling = cpu::kernels_for<PoolingKernels>(isa),
      .batch_norm = cpu::kernels_for<BatchNormKernels>(isa),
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
  // Highway has no vector target below SSSE3, so the oldest processors get the plain loops.
  add("baseline", __builtin_cpu_supports("ssse3") ? Isa::kVector128 : Isa::kReference);
#elif defined(__aarch64__)
  add("neon", Isa::kVector128);
#endif
  add("plain", Isa::kReference);
  return backends;
}

std::string_view requested_name() {
  const char* variable = std::getenv("SAMPAN_ISA");
  return variable == nullptr ? "" : variable;
}

}  // namespace

const Backend& cpu::backend_named(std::string_view name) {
  if (name.empty()) return *cpu_backends().front();
  std::string accepted;
  for (const Backend* backend : cpu_backends()) {
    if (backend->name == name) return *backend;
    accepted += text(accepted.empty() ? "" : ", ", backend->name);
  }
  throw Error(text("SAMPAN_ISA is '", name, "', but this machine accepts only: ", accepted));
}

// Never destroyed, so that kernels can run during static destruction.
const std::vector<const Backend*>& cpu_backends() {
  static const auto* const kBackends = new std::vector<const Backend*>(find_backends());
  return *kBackends;
}

const Backend& cpu_backend() {
  static const Backend& chosen = cpu::backend_named(requested_name());
  return chosen;
}

}  // namespace sampan
