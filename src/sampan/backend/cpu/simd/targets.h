#pragma once

// Chooses the instruction sets for which Highway compiles a kernel file. Such a file includes this
// before <hwy/foreach_target.h>, defines a table `kKernels` in sampan::cpu::HWY_NAMESPACE, and ends
// with SAMPAN_EXPORT_KERNELS; attention.cc is a short example. backends.cc picks among the tables,
// so Highway's own library is never linked.

#include "sampan/backend/cpu/tables.h"

// Each release of Highway knows more targets, so all are disabled but those that are used.
#if defined(__x86_64__)
// Calling SSSE3 the baseline only spares a scalar copy: backends.cc still checks for it.
#define HWY_BASELINE_TARGETS HWY_SSSE3
#define HWY_DISABLED_TARGETS (~(HWY_SSSE3 | HWY_AVX2 | HWY_AVX3))
#define SAMPAN_WIDE_KERNELS                                                     \
  if (isa == Isa::kAvx512 || isa == Isa::kDotProduct) return &N_AVX3::kKernels; \
  if (isa == Isa::kAvx2) return &N_AVX2::kKernels;
#else
#if defined(__aarch64__)
#define HWY_BASELINE_TARGETS HWY_NEON
#define HWY_DISABLED_TARGETS (~HWY_NEON)
#else
#define HWY_COMPILE_ONLY_SCALAR
#endif
#define SAMPAN_WIDE_KERNELS
#endif

#define SAMPAN_EXPORT_KERNELS(Kernels)                                                             \
  namespace sampan::cpu {                                                                          \
  template <>                                                                                      \
  const Kernels* kernels_for(Isa isa) {                                                            \
    SAMPAN_WIDE_KERNELS                                                                            \
    return isa == Isa::kReference ? reference_kernels<Kernels>() : &HWY_STATIC_DISPATCH(kKernels); \
  }                                                                                                \
  }

// Goes after the parameters of a lambda that handles vectors.
#define SAMPAN_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

// Goes before a loop over an array of vectors, so that they can stay in registers.
#define SAMPAN_UNROLL _Pragma("GCC unroll 32")
