#pragma once

namespace sampan::cpu {

// kVector128 is SSSE3 on x86-64 and NEON on ARM. kDotProduct is the widest vectors with an
// instruction for sums of 8-bit products: AVX-512 with VNNI, or NEON with SDOT.
enum class Isa : char { kReference, kAvx512, kAvx2, kVector128, kDotProduct };

// The simple loops of a family, such as RowKernels. Its file in reference/ defines them.
template <class Kernels>
const Kernels* reference_kernels();

// A family's table for an instruction set: see SAMPAN_EXPORT_KERNELS in simd/targets.h.
template <class Kernels>
const Kernels* kernels_for(Isa isa);

// The entry of a SIMD table for a kernel that vectors do no faster.
template <class Kernels, auto kKernel, class... Arguments>
void by_reference(Arguments... arguments) {
  (reference_kernels<Kernels>()->*kKernel)(arguments...);
}

}  // namespace sampan::cpu
