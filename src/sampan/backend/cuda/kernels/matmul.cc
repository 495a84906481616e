#include "sampan/backend/cuda/kernels/narrow.h"
#include "sampan/backend/cuda/kernels/steps.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

// A warp takes a tile of 4 rows and 8 columns of the result, so that its reads and its writes both
// fall into few sectors of memory.
void transpose_strided(In in, Index in_stride, Index count, Index rows, Index columns, Out out,
                       Index out_stride) {
  constexpr Index kAcross = 8;
  constexpr Index kDown = 4;
  const Index across = divide_up(rows, kAcross);
  const Index tiles = across * divide_up(columns, kDown);
  launch(count * tiles, kAcross * kDown, [=] SAMPAN_SHARED(Index tile, Index place) {
    const Index matrix = tile / tiles;
    const Index r = (tile % across * kAcross) + (place % kAcross);
    const Index c = (tile % tiles / across * kDown) + (place / kAcross);
    if (r >= rows || c >= columns) return;
    out[(((matrix * columns) + c) * out_stride) + r] = in[(((matrix * rows) + r) * in_stride) + c];
  });
}

void transpose(ConstMatrix in, Index rows, Index columns, Matrix out) {
  transpose_strided(in.data, in.stride, 1, rows, columns, out.data, out.stride);
}

// cuBLAS reads the weights in place.
Array<Real> pack(const WeightView& /*weights*/, PackCache* /*cache*/) { return {}; }

// A scan would convert its weights to bfloat16 again at every step, and TF32 needs no conversion.
GpuPrecision matmul_precision() {
  const GpuPrecision asked = thread_settings().precision;
  return asked == GpuPrecision::kBfloat16 && joins_steps() ? GpuPrecision::kTf32 : asked;
}

void gemm(driver::Gemm call, const Factor& a, const Factor& b) {
  call.a = a.numbers();
  call.lda = a.stride();
  call.b = b.numbers();
  call.ldb = b.stride();
  call.precision = matmul_precision();
  selected_gpu().launch_joined();
  driver::gemm(call);
}

// A matrix of one row may have any stride, which BLAS would refuse.
Factor factor_of(ConstMatrix matrix, Index rows, Index width) {
  return {matmul_precision(), matrix.data, rows, width, std::max(matrix.stride, width)};
}

void run_epilogue(Index rows, EpilogueCommand command, const ElementwiseProgram* program) {
  if (program == nullptr) {
    const bool idle = command.addend == nullptr && command.bias == nullptr && !command.relu;
    if (!idle || !command.has_sums) run_for_items(rows, command);
    return;
  }
  const DeviceProgram code(*program, {});
  if (joins_steps()) {
    return join_step(rows, [&](JoinedSteps& steps) {
      command.program = steps.number_of(code);
      return command;
    });
  }
  launch(rows, command.width, [=] SAMPAN_SHARED(Index r, Index j) {
    command.finish(&code, r, j, command.sum_at(r, j));
  });
}

// A row-major matrix is its own transpose in column-major order, so out = a * W is asked of BLAS
// as out' = W' * a'.
void multiply(const Matmul& p) {
  if (p.rows == 0 || p.columns == 0) return;
  EpilogueCommand epilogue{p.columns,       p.out.data, p.out.stride, p.addend.data,
                           p.addend.stride, p.bias,     p.relu,       p.inner > 0};
  if (p.inner > 0 && joins_steps() && JoinedSteps::takes(p)) {
    const auto make = [&](JoinedSteps& steps) {
      if (p.epilogue != nullptr) epilogue.program = steps.number_of(DeviceProgram(*p.epilogue, {}));
      return MatmulCommand{steps.number_of(p.weights), p.a.data, p.a.stride, epilogue};
    };
    return join_step(p.rows, make, &p.weights);
  }
  if (p.inner > 0) {
    const bool in_place = p.addend.data == p.out.data;
    const WeightView& w = p.weights;
    gemm({.transpose_a = w.transposed,
          .m = p.columns,
          .n = p.rows,
          .k = p.inner,
          .beta = scalar::indicator(in_place),
          .c = p.out.data,
          .ldc = std::max(p.out.stride, p.columns)},
         Factor(matmul_precision(), w.data, w.transposed ? w.columns : w.inner, w.stride(),
                w.stride()),
         factor_of(p.a, p.rows, p.inner));
    if (in_place) epilogue.addend = {};
  }
  run_epilogue(p.rows, epilogue, p.epilogue);
}

void multiply_transposed(const TransposedMatmul& p) {
  if (p.column_sums != nullptr) {
    sum_columns(p.b.data, p.b.stride, p.inner, p.columns, p.accumulate, p.column_sums);
  }
  if (p.rows == 0 || p.columns == 0) return;
  if (p.inner == 0) {
    if (!p.accumulate)
      run_for_items(p.rows, CopyCommand{p.columns, {}, 0, 0, p.out.data, p.out.stride});
    return;
  }
  gemm({.transpose_b = true,
        .m = p.columns,
        .n = p.rows,
        .k = p.inner,
        .beta = scalar::indicator(p.accumulate),
        .c = p.out.data,
        .ldc = std::max(p.out.stride, p.columns)},
       factor_of(p.b, p.inner, p.columns), factor_of(p.a, p.inner, p.rows));
}

}  // namespace

void transpose_each(In in, Index count, Index rows, Index columns, Out out) {
  transpose_strided(in, columns, count, rows, columns, out, rows);
}

void finish_rows(Out out, Index rows, Index width, In bias, bool relu) {
  run_epilogue(rows, {.width = width, .out = out, .stride = width, .bias = bias, .relu = relu},
               nullptr);
}

void add_matmul_kernels(Tables& tables) {
  tables.matmul = {
      pack, multiply, multiply, multiply_transposed, transpose, Entry<transpose_each>()};
}

}  // namespace sampan::cuda
