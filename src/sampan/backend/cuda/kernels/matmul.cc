#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

void copy_rows(ConstMatrix in, Index rows, Index width, Matrix out) {
  const In from = in.data;
  const Out to = out.data;
  const Index from_stride = in.stride;
  const Index to_stride = out.stride;
  launch(rows, width, [=] SAMPAN_SHARED(Index r, Index j) {
    to[(r * to_stride) + j] = from[(r * from_stride) + j];
  });
}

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

void clear(Matrix matrix, Index rows, Index width) {
  const Out items = matrix.data;
  const Index stride = matrix.stride;
  launch(rows, width, [=] SAMPAN_SHARED(Index r, Index j) { items[(r * stride) + j] = 0; });
}

// A row-major matrix is its own transpose in column-major order, so out = a * W is asked of BLAS
// as out' = W' * a'. A matrix of one row may have any stride, which BLAS would refuse.
void multiply(const Matmul& p) {
  if (p.rows == 0 || p.columns == 0) return;
  const bool adds = p.addend.data != nullptr;
  if (adds && p.addend.data != p.out.data) copy_rows(p.addend, p.rows, p.columns, p.out);
  if (p.inner > 0) {
    driver::gemm({.transpose_a = p.weights.transposed,
                  .m = p.columns,
                  .n = p.rows,
                  .k = p.inner,
                  .a = p.weights.data,
                  .lda = p.weights.stride(),
                  .b = p.a.data,
                  .ldb = std::max(p.a.stride, p.inner),
                  .beta = scalar::indicator(adds),
                  .c = p.out.data,
                  .ldc = std::max(p.out.stride, p.columns)});
  } else if (!adds) {
    clear(p.out, p.rows, p.columns);
  }
  finish_rows(p.out.data, p.out.stride, p.rows, p.columns, p.bias, p.relu);
  if (p.epilogue == nullptr) return;
  const Operand in{p.out.data};
  module_tables().elementwise.run(*p.epilogue, {&in, 1}, {&p.out.data, 1}, p.rows, p.columns);
}

void multiply_transposed(const TransposedMatmul& p) {
  if (p.column_sums != nullptr) {
    sum_columns(p.b.data, p.b.stride, p.inner, p.columns, p.accumulate, p.column_sums);
  }
  if (p.rows == 0 || p.columns == 0) return;
  if (p.inner == 0) {
    if (!p.accumulate) clear(p.out, p.rows, p.columns);
    return;
  }
  driver::gemm({.transpose_b = true,
                .m = p.columns,
                .n = p.rows,
                .k = p.inner,
                .a = p.b.data,
                .lda = std::max(p.b.stride, p.columns),
                .b = p.a.data,
                .ldb = std::max(p.a.stride, p.rows),
                .beta = scalar::indicator(p.accumulate),
                .c = p.out.data,
                .ldc = std::max(p.out.stride, p.columns)});
}

}  // namespace

void transpose_each(In in, Index count, Index rows, Index columns, Out out) {
  transpose_strided(in, columns, count, rows, columns, out, rows);
}

void finish_rows(Out out, Index stride, Index rows, Index width, In bias, bool relu) {
  if (bias == nullptr && !relu) return;
  launch(rows, width, [=] SAMPAN_SHARED(Index r, Index j) {
    Real& item = out[(r * stride) + j];
    const Real sum = bias == nullptr ? item : item + bias[j];
    item = relu ? scalar::at_least(sum, 0) : sum;
  });
}

void add_matmul_kernels(Tables& tables) {
  tables.matmul = {
      pack, multiply, multiply, multiply_transposed, transpose, Entry<transpose_each>()};
  tables.rows.copy = copy_rows;
}

}  // namespace sampan::cuda
