#include "sampan/backend/cpu/backends.h"

#include <cstdlib>

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "sampan/base/error.h"

namespace sampan::cpu {
namespace {

CpuBackend make_backend(Isa isa) {
  return {{.blocks_for_cache = true,
           .elementwise = kernels_for<ElementwiseKernels>(isa),
           .rows = kernels_for<RowKernels>(isa),
           .cells = kernels_for<CellKernels>(isa),
           .update = kernels_for<UpdateKernels>(isa),
           .matmul = matmul_kernels(isa),
           .attention = attention_kernels(isa),
           .self_attention = self_attention_kernels(isa),
           .layer_norm = kernels_for<LayerNormKernels>(isa),
           .convolution = convolution_kernels(isa),
           .pooling = pooling_kernels(isa),
           .batch_norm = batch_norm_kernels(isa),
           .crf = crf_kernels(isa),
           .ctc = ctc_kernels(isa)},
          {.matmul = kernels_for<MatmulMicrokernels>(isa),
           .bfloat16 = kernels_for<Bfloat16Microkernels>(isa),
           .int8 = kernels_for<Int8Microkernels>(isa),
           .attention = kernels_for<AttentionMicrokernels>(isa),
           .self_attention = kernels_for<SelfAttentionMicrokernels>(isa),
           .convolution = kernels_for<ConvolutionMicrokernels>(isa),
           .pooling = kernels_for<PoolingMicrokernels>(isa),
           .batch_norm = kernels_for<BatchNormMicrokernels>(isa)}};
}

std::vector<const CpuBackend*> find_backends() {
  std::vector<const CpuBackend*> backends;
  const auto add = [&](std::string_view name, Isa isa) {
    auto* backend = new CpuBackend(backend_for(isa));
    backend->name = name;
    backends.push_back(backend);
  };
#if defined(__x86_64__)
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw");
  if (avx512 && __builtin_cpu_supports("avx512vnni")) add("avx512vnni", Isa::kDotProduct);
  if (avx512) add("avx512", Isa::kAvx512);
  if (avx2) add("avx2", Isa::kAvx2);
  // Highway has no vector target below SSSE3, so the oldest processors get the reference.
  add("baseline", __builtin_cpu_supports("ssse3") ? Isa::kVector128 : Isa::kReference);
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) add("neondot", Isa::kDotProduct);
  add("neon", Isa::kVector128);
#endif
  add("plain", Isa::kReference);
  return backends;
}

}  // namespace

const CpuBackend& backend_for(Isa isa) {
  static const std::array kBackends{make_backend(Isa::kReference), make_backend(Isa::kAvx512),
                                    make_backend(Isa::kAvx2), make_backend(Isa::kVector128),
                                    make_backend(Isa::kDotProduct)};
  return kBackends[static_cast<int>(isa)];
}

// Never destroyed, so that kernels can run during static destruction.
const std::vector<const CpuBackend*>& cpu_backends() {
  static const auto* const kBackends = new std::vector<const CpuBackend*>(find_backends());
  return *kBackends;
}

const CpuBackend& backend_named(std::string_view name) {
  if (name.empty()) return *cpu_backends().front();
  std::string accepted;
  for (const CpuBackend* backend : cpu_backends()) {
    if (backend->name == name) return *backend;
    accepted += text(accepted.empty() ? "" : ", ", backend->name);
  }
  throw Error(text("SAMPAN_ISA is '", name, "', but this machine accepts only: ", accepted));
}

}  // namespace sampan::cpu

const sampan::Backend& sampan::cpu_backend() {
  static const Backend& chosen = []() -> const Backend& {
    const char* variable = std::getenv("SAMPAN_ISA");
    return cpu::backend_named(variable == nullptr ? "" : variable);
  }();
  return chosen;
}
