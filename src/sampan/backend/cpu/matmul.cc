#include "sampan/backend/matmul.h"

#include <algorithm>

#include "sampan/backend/cpu/backends.h"
#include "sampan/backend/elementwise.h"
#include "sampan/backend/pack_cache.h"
#include "sampan/backend/parallel.h"
#include "sampan/backend/rows.h"
#include "sampan/base/thread_pool.h"

namespace sampan::cpu {
namespace {

// A whole number of register tiles on every instruction set.
constexpr Index kRowMultiple = 12;
constexpr Index kColumnMultiple = 64;
// An epilogue follows each block of about this many results, while they are still in cache.
constexpr Index kEpilogueBlock = Index{1} << 16;
constexpr Index kEpilogueRows = 12 * kRowMultiple;

// Of a row that meets [inner][columns] numbers. Fewer columns than a vector holds take as long as a
// whole one.
Index row_cost(Index inner, Index columns) {
  return divide_up(inner * std::max(columns, kFusedPerNumber), kFusedPerNumber);
}

Matmul rows_of(Matmul matmul, Range rows) {
  matmul.rows = rows.size();
  matmul.a.data += rows.begin * matmul.a.stride;
  matmul.out.data += rows.begin * matmul.out.stride;
  if (matmul.addend.data != nullptr) matmul.addend.data += rows.begin * matmul.addend.stride;
  return matmul;
}

// Null for weights in full precision.
const CompactMatmulMicrokernels* compact_kernels(const CpuBackend& backend,
                                                 const WeightView& weights) {
  if (weights.halves != nullptr) return backend.micro.bfloat16;
  return weights.integers != nullptr ? backend.micro.int8 : nullptr;
}

// What the drivers need of the microkernels for a matmul's precision.
struct PanelKernels {
  PanelKernels(const CpuBackend& backend, const WeightView& weights) {
    const auto take = [&](const auto& micro) {
      panel_width = micro.panel_width;
      packed_size = micro.packed_size;
      multiply = micro.multiply;
    };
    const CompactMatmulMicrokernels* compact = compact_kernels(backend, weights);
    compact != nullptr ? take(*compact) : take(*backend.micro.matmul);
  }

  Range panels(Index columns) const { return {0, divide_up(columns, panel_width)}; }

  Index panel_width = 0;
  Index (*packed_size)(Index inner, Index columns) = nullptr;
  void (*multiply)(const Matmul& matmul, Range panels) = nullptr;
};

Array<Real> pack(const CpuBackend& backend, const WeightView& weights, PackCache* cache) {
  const CompactMatmulMicrokernels* compact = compact_kernels(backend, weights);
  const auto make = [&] {
    const PanelKernels micro(backend, weights);
    Array<Real> packed(micro.packed_size(weights.inner, weights.columns));
    parallel_ranges(micro.panels(weights.columns).size(), 2 * weights.inner * micro.panel_width,
                    [&](Range panels) {
                      if (compact != nullptr) return compact->pack(weights, panels, packed.data());
                      backend.micro.matmul->pack({weights.data, weights.stride()},
                                                 weights.transposed, weights.inner, weights.columns,
                                                 panels, packed.data());
                    });
    return packed;
  };
  const void* items = weights.data;
  if (weights.halves != nullptr) items = weights.halves;
  if (weights.integers != nullptr) items = weights.integers;
  return PackCache::get(cache, backend,
                        {PackCache::kMatmul, reinterpret_cast<std::intptr_t>(items), weights.inner,
                         weights.columns, weights.transposed ? 1 : 0},
                        make);
}

void run_epilogue(const CpuBackend& backend, const Matmul& matmul) {
  const Operand in{matmul.out.data};
  backend.elementwise->run(*matmul.epilogue, {&in, 1}, {&matmul.out.data, 1}, matmul.rows,
                           matmul.columns);
}

// On the thread that has just written those columns.
void run_epilogue(const CpuBackend& backend, const Matmul& matmul, Range columns) {
  if (columns.size() == matmul.columns) return run_epilogue(backend, matmul);
  for (Index row = 0; row < matmul.rows; ++row) {
    Real* const items = matmul.out.data + (row * matmul.out.stride) + columns.begin;
    const Operand in{items};
    backend.elementwise->run(*matmul.epilogue, {&in, 1}, {&items, 1}, 1, columns.size());
  }
}

void multiply_serial(const CpuBackend& backend, const Matmul& matmul) {
  const PanelKernels micro(backend, matmul.weights);
  const Range panels = micro.panels(matmul.columns);
  if (matmul.epilogue == nullptr) return micro.multiply(matmul, panels);
  // Each block reads all the weights, so none is short.
  const Index most = std::max(kEpilogueRows, kEpilogueBlock / std::max<Index>(matmul.columns, 1));
  const Index blocks = std::max<Index>(1, divide_up(matmul.rows, most));
  const Index block = divide_up(matmul.rows, blocks * kRowMultiple) * kRowMultiple;
  for (Index begin = 0; begin < matmul.rows; begin += block) {
    const Matmul part = rows_of(matmul, {begin, std::min(begin + block, matmul.rows)});
    micro.multiply(part, panels);
    run_epilogue(backend, part);
  }
}

void multiply(const CpuBackend& backend, const Matmul& matmul) {
  if (thread_count() == 1) return multiply_serial(backend, matmul);
  const PanelKernels micro(backend, matmul.weights);
  const Index panels = micro.panels(matmul.columns).size();
  // Each thread reads all of the operand that is not split, so the larger one is. In int8 it
  // would also round all the rows, and the weights are small.
  const bool rounds_many =
      matmul.weights.integers != nullptr && matmul.rows >= 4 * kRowMultiple * thread_count();
  if (matmul.rows >= matmul.columns || rounds_many || panels < 2 * Index{thread_count()}) {
    parallel_pieces(
        matmul.rows, row_cost(matmul.inner, matmul.columns),
        [&](Range rows) { multiply_serial(backend, rows_of(matmul, rows)); }, kRowMultiple);
    return;
  }
  parallel_ranges(panels,
                  matmul.inner * micro.panel_width * divide_up(matmul.rows, kFusedPerNumber),
                  [&](Range part) {
                    micro.multiply(matmul, part);
                    if (matmul.epilogue == nullptr) return;
                    run_epilogue(backend, matmul,
                                 {part.begin * micro.panel_width,
                                  std::min(matmul.columns, part.end * micro.panel_width)});
                  });
}

// Gives each thread a part of K. That reads every number once, and mostly on the thread
// that wrote it, at the price of adding up the parts.
void multiply_by_k_blocks(const CpuBackend& backend, const TransposedMatmul& matmul) {
  const Index size = matmul.rows * matmul.columns;
  const auto multiply_part = [&](Range inner, Real* out) {
    TransposedMatmul part = matmul;
    part.inner = inner.size();
    part.a.data += inner.begin * part.a.stride;
    part.b.data += inner.begin * part.b.stride;
    part.out = {out, part.columns};
    if (part.column_sums != nullptr) part.column_sums = out + size;
    backend.micro.matmul->multiply_transposed(part);
  };
  Real* const sums = matmul.column_sums;
  const Index packing_cost = matmul.rows + matmul.columns;
  sum_over_rows(backend, matmul.inner, row_cost(matmul.rows, matmul.columns) + packing_cost,
                {matmul.out.data, matmul.out.data + size}, multiply_part,
                {sums, sums != nullptr ? sums + matmul.columns : sums});
}

void multiply_transposed(const CpuBackend& backend, const TransposedMatmul& matmul) {
  const Index threads = thread_count();
  if (threads > 1 && !matmul.accumulate && matmul.out.stride == matmul.columns &&
      matmul.inner >= threads * std::max(matmul.rows, matmul.columns)) {
    multiply_by_k_blocks(backend, matmul);
    return;
  }
  const bool by_columns = matmul.columns >= matmul.rows;
  const Index across = by_columns ? matmul.rows : matmul.columns;
  parallel_ranges(
      by_columns ? matmul.columns : matmul.rows,
      across * divide_up(matmul.inner + 1, kFusedPerNumber),
      [&](Range range) {
        TransposedMatmul part = matmul;
        if (by_columns) {
          part.columns = range.size();
          part.b.data += range.begin;
          part.out.data += range.begin;
          if (part.column_sums != nullptr) part.column_sums += range.begin;
        } else {
          part.rows = range.size();
          part.a.data += range.begin;
          part.out.data += range.begin * part.out.stride;
          if (range.begin > 0) part.column_sums = nullptr;
        }
        backend.micro.matmul->multiply_transposed(part);
      },
      by_columns ? kColumnMultiple : kRowMultiple);
}

void transpose(const CpuBackend& backend, ConstMatrix in, Index rows, Index columns, Matrix out) {
  backend.micro.matmul->transpose(in, rows, columns, out);
}

void transpose_batch(const CpuBackend& backend, const Real* in, Index count, Index rows,
                     Index columns, Real* out) {
  // Threads share a single matrix by strips, this long on its longer axis.
  constexpr Index kStrip = 512;
  const Index longer = std::max(rows, columns);
  const Index strips = divide_up(longer, kStrip);
  const Index cost = 2 * std::min(rows, columns) * std::min(longer, kStrip);
  parallel_ranges(count * strips, cost, [&](Range part) {
    for (Index i = part.begin; i < part.end; ++i) {
      const Index matrix = i / strips * rows * columns;
      const Index r = rows > columns ? i % strips * kStrip : 0;
      const Index c = rows > columns ? 0 : i % strips * kStrip;
      const Index length = std::min(kStrip, longer - r - c);
      transpose(backend, {in + matrix + (r * columns) + c, columns}, rows > columns ? length : rows,
                rows > columns ? columns : length, {out + matrix + (c * rows) + r, rows});
    }
  });
}

}  // namespace

const MatmulKernels* matmul_kernels(Isa isa) {
  return bind_kernels<MatmulKernels, pack, multiply, multiply_serial, multiply_transposed,
                      transpose, transpose_batch>(isa);
}

}  // namespace sampan::cpu
