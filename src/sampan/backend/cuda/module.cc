#include "sampan/backend/cuda/driver.h"
#include "sampan/backend/cuda/gpu.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

#ifdef SAMPAN_CUDA_HOST
constexpr bool kEmulated = true;
#else
constexpr bool kEmulated = false;
#endif

GpuModule make_module() {
  Tables& tables = module_tables();
  for (const auto add :
       {add_matmul_kernels, add_elementwise_kernels, add_cell_kernels, add_row_kernels,
        add_softmax_kernels, add_update_kernels, add_attention_kernels, add_self_attention_kernels,
        add_layer_norm_kernels, add_crf_kernels, add_ctc_kernels, add_convolution_kernels,
        add_pooling_kernels, add_batch_norm_kernels}) {
    add(tables);
  }
  return {.version = GpuModule::kVersion,
          .real_bytes = sizeof(Real),
          .emulated = kEmulated,
          .count = driver::device_count,
          .open = open_gpu,
          .all_reduce = all_reduce,
          .set_precision = [](GpuPrecision precision) { thread_settings().precision = precision; },
          .set_joining = [](Joining joining) { thread_settings().joining = joining; },
          .measure = measure,
          .push_range = driver::push_range,
          .pop_range = driver::pop_range,
          .backend = {.name = kEmulated ? "cuda_host" : "cuda",
                      .blocks_for_cache = false,
                      .channels_last_filters = true,
                      .elementwise = &tables.elementwise,
                      .rows = &tables.rows,
                      .cells = &tables.cells,
                      .update = &tables.update,
                      .matmul = &tables.matmul,
                      .attention = &tables.attention,
                      .self_attention = &tables.self_attention,
                      .layer_norm = &tables.layer_norm,
                      .convolution = &tables.convolution,
                      .pooling = &tables.pooling,
                      .batch_norm = &tables.batch_norm,
                      .crf = &tables.crf,
                      .ctc = &tables.ctc}};
}

}  // namespace

Tables& module_tables() {
  static Tables tables{};
  return tables;
}

}  // namespace sampan::cuda

extern "C" __attribute__((visibility("default"))) const sampan::GpuModule* sampan_gpu_module() {
  static const sampan::GpuModule kModule = sampan::cuda::make_module();
  return &kModule;
}
