#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "sampan/backend/backend.h"
#include "sampan/backend/cpu/microkernels.h"
#include "sampan/backend/cpu/tables.h"

namespace sampan::cpu {

struct ConvolutionMicrokernels;

// Multiply-adds that take about as long as touching one number.
constexpr Index kFusedPerNumber = 8;

struct CpuBackend : Backend {
  struct {
    const MatmulMicrokernels* matmul;
    const Bfloat16Microkernels* bfloat16;
    const Int8Microkernels* int8;
    const AttentionMicrokernels* attention;
    const SelfAttentionMicrokernels* self_attention;
    const ConvolutionMicrokernels* convolution;
    const PoolingMicrokernels* pooling;
    const BatchNormMicrokernels* batch_norm;
  } micro;
};

const CpuBackend& backend_for(Isa isa);
// Those that this machine can run, best first. The last has the reference kernels.
const std::vector<const CpuBackend*>& cpu_backends();
// The back end for a value of SAMPAN_ISA; the best one if that is empty. Throws like cpu_backend.
const CpuBackend& backend_named(std::string_view name);

// A driver is a kernel that splits its work among threads and microkernels.
template <Isa kIsa, auto kDriver>
struct Driver;

template <Isa kIsa, class Result, class... Arguments,
          Result (*kDriver)(const CpuBackend&, Arguments...)>
struct Driver<kIsa, kDriver> {
  static Result call(Arguments... arguments) { return kDriver(backend_for(kIsa), arguments...); }
};

// A table whose entries call the drivers, with the back end of `isa` as their first argument.
template <class Kernels, auto... kDrivers>
const Kernels* bind_kernels(Isa isa) {
  static constexpr std::array<Kernels, 5> kTables{{{Driver<Isa::kReference, kDrivers>::call...},
                                                   {Driver<Isa::kAvx512, kDrivers>::call...},
                                                   {Driver<Isa::kAvx2, kDrivers>::call...},
                                                   {Driver<Isa::kVector128, kDrivers>::call...},
                                                   {Driver<Isa::kDotProduct, kDrivers>::call...}}};
  return &kTables[static_cast<int>(isa)];
}

const MatmulKernels* matmul_kernels(Isa isa);
const AttentionKernels* attention_kernels(Isa isa);
const SelfAttentionKernels* self_attention_kernels(Isa isa);
const ConvolutionKernels* convolution_kernels(Isa isa);
const PoolingKernels* pooling_kernels(Isa isa);
const BatchNormKernels* batch_norm_kernels(Isa isa);
const CrfKernels* crf_kernels(Isa isa);
const CtcKernels* ctc_kernels(Isa isa);

}  // namespace sampan::cpu
