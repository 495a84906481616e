#pragma once

#include <string_view>

#include "sampan/base/buffer.h"

namespace sampan {

struct ElementwiseKernels;
struct RowKernels;
struct CellKernels;
struct UpdateKernels;
struct MatmulKernels;
struct AttentionKernels;
struct SelfAttentionKernels;
struct LayerNormKernels;
struct ConvolutionKernels;
struct PoolingKernels;
struct BatchNormKernels;
struct CrfKernels;
struct CtcKernels;

// All that ops and optimizers ask of a device: a table of kernels for each family.
//
// Kernels know only pointers and sizes, check nothing and accept zero sizes. Arrays of reals lie in
// the device's memory. Ids, offsets and programs lie in the host's, and are free again on return.
//
// A kernel marked "parallel" takes a whole op, and the back end splits it among its threads. Any
// other takes a range of rows on the calling thread, as each shard of a scan needs. On the CPU a
// row's bits never depend on which other rows are in the call.
struct Backend {
  std::string_view name;
  // Whether work gains from being cut into blocks that fit a cache.
  bool blocks_for_cache;
  // Whether convolutions read Filters::channels_last.
  bool channels_last_filters;
  const ElementwiseKernels* elementwise;
  const RowKernels* rows;
  const CellKernels* cells;
  const UpdateKernels* update;
  const MatmulKernels* matmul;
  const AttentionKernels* attention;
  const SelfAttentionKernels* self_attention;
  const LayerNormKernels* layer_norm;
  const ConvolutionKernels* convolution;
  const PoolingKernels* pooling;
  const BatchNormKernels* batch_norm;
  const CrfKernels* crf;
  const CtcKernels* ctc;
};

// The best CPU back end, or the one that SAMPAN_ISA names. Throws Error, listing the accepted
// names, if that one is unknown or cannot run here.
const Backend& cpu_backend();

}  // namespace sampan
