#pragma once

#include "sampan/backend/attention.h"
#include "sampan/backend/batch_norm.h"
#include "sampan/backend/cells.h"
#include "sampan/backend/convolution.h"
#include "sampan/backend/crf.h"
#include "sampan/backend/ctc.h"
#include "sampan/backend/cuda/view.h"
#include "sampan/backend/layer_norm.h"
#include "sampan/backend/pooling.h"
#include "sampan/backend/self_attention.h"
#include "sampan/backend/update.h"

namespace sampan::cuda {

struct Tables {
  MatmulKernels matmul;
  ElementwiseKernels elementwise;
  CellKernels cells;
  RowKernels rows;
  UpdateKernels update;
  AttentionKernels attention;
  SelfAttentionKernels self_attention;
  LayerNormKernels layer_norm;
  ConvolutionKernels convolution;
  PoolingKernels pooling;
  BatchNormKernels batch_norm;
  CrfKernels crf;
  CtcKernels ctc;
};

Tables& module_tables();

// Each file of kernels sets its own entries.
void add_matmul_kernels(Tables& tables);
void add_elementwise_kernels(Tables& tables);
void add_cell_kernels(Tables& tables);
void add_row_kernels(Tables& tables);
void add_softmax_kernels(Tables& tables);
void add_update_kernels(Tables& tables);
void add_attention_kernels(Tables& tables);
void add_self_attention_kernels(Tables& tables);
void add_layer_norm_kernels(Tables& tables);
void add_crf_kernels(Tables& tables);
void add_ctc_kernels(Tables& tables);
void add_convolution_kernels(Tables& tables);
void add_pooling_kernels(Tables& tables);
void add_batch_norm_kernels(Tables& tables);

// See GpuModule.
void measure(std::span<const std::span<const Real>> arrays, Index squared, double* out);

// Kernels that other files build on.
void transpose_each(In in, Index count, Index rows, Index columns, Out out);
void sum_columns(In in, Index stride, Index rows, Index width, bool accumulate, Out out);
// out = out + bias, then negative results become 0 if `relu`. The bias is optional.
void finish_rows(Out out, Index rows, Index width, In bias, bool relu);

}  // namespace sampan::cuda
