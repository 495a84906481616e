#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "compare.h"
#include "sampan/backend/elementwise.h"
#include "sampan/backend/read_ahead.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"

namespace sampan::test {
namespace {

struct Shape {
  Index rows = 0;
  Index inner = 0;
  Index columns = 0;

  std::string name() const { return text(rows, " x ", inner, " x ", columns); }
  Tolerance tolerance() const { return {8, 4 + static_cast<double>(inner)}; }
};

// Every tile, then sizes past each limit of blocking.
std::vector<Shape> shapes() {
  std::vector<Shape> all{{0, 3, 5},       {3, 0, 70},   {3, 5, 0},   {1, 1100, 150}, {14, 1030, 33},
                         {101, 300, 290}, {397, 5, 19}, {790, 9, 2}, {99, 2, 4200},  {2, 257, 1}};
  // Transposed products that pack whole groups of columns within their tiles.
  for (const Index rows : {6, 31, 300}) all.push_back({rows, 3 + (2 * rows), 200});
  // Each way of fetching ahead, with every remainder of the unrolled loop.
  for (const Index rows : {4, 7, 16, 35, 95}) all.push_back({rows, 97 + (rows / 3), 130});
  for (const Index rows : {1, 2, 3, 4, 5, 6, 7, 13}) {
    for (const Index columns : {1, 2, 4, 8, 12, 16, 23, 32, 41, 48, 63, 64, 133})
      all.push_back({rows, 1 + ((rows * columns) % 11), columns});
  }
  return all;
}

// Packs in two calls, over NaN that must not survive in any column.
Array<Real> packed(const MatmulMicrokernels& kernels, Arena& arena, Shape shape, bool transposed) {
  const Index stride = (transposed ? shape.inner : shape.columns) + 3;
  const ConstMatrix weights{arena.random(stride * (transposed ? shape.columns : shape.inner)),
                            stride};
  auto panels = Array<Real>::filled(kernels.packed_size(shape.inner, shape.columns), kNaN);
  const Index count = kernels.panels(shape.columns).end;
  for (const Range part : {Range{count / 2, count}, Range{0, count / 2}})
    kernels.pack(weights, transposed, shape.inner, shape.columns, part, panels.data());
  return panels;
}

Matmul matmul_of(Arena& arena, Shape shape, const Array<Real>& weights) {
  return {.rows = shape.rows,
          .inner = shape.inner,
          .columns = shape.columns,
          .a = {arena.random(shape.rows * (shape.inner + 1)), shape.inner + 1},
          .packed = weights.data(),
          .out = {arena.random(shape.rows * (shape.columns + 2)), shape.columns + 2}};
}

TransposedMatmul transposed_matmul_of(Arena& arena, Shape shape) {
  return {.rows = shape.rows,
          .columns = shape.columns,
          .inner = shape.inner,
          .a = {arena.random(shape.inner * shape.rows), shape.rows},
          .b = {arena.random(shape.inner * (shape.columns + 1)), shape.columns + 1},
          .out = {arena.random(shape.rows * (shape.columns + 2)), shape.columns + 2}};
}

TEST_CASE("multiply gives a known product") {
  const std::vector<Real> a{1, 2, 3, 4, 5, 6};
  const std::vector<Real> weights{1, 0, 0, 1, 2, -1};
  const std::vector<Real> bias{10, 20};
  for (const CpuBackend* backend : cpu_backends()) {
    const Array<Real> panels(backend->micro.matmul->packed_size(3, 2));
    backend->micro.matmul->pack({weights.data(), 2}, false, 3, 2, {0, 1}, panels.data());
    std::vector<Real> out(4);
    backend->micro.matmul->multiply({.rows = 2,
                                     .inner = 3,
                                     .columns = 2,
                                     .a = {a.data(), 3},
                                     .packed = panels.data(),
                                     .bias = bias.data(),
                                     .out = {out.data(), 2}},
                                    {0, 1});
    CHECK(out == std::vector<Real>{17, 19, 26, 19});
  }
}

TEST_CASE("multiply agrees with the reference") {
  for (const Shape shape : shapes()) {
    for (int variant = 0; variant < 3; ++variant) {
      compare_with_reference(
          text(shape.name(), " variant ", variant), shape.tolerance(),
          [&](const CpuBackend& backend, Arena& arena) {
            const Array<Real> weights = packed(*backend.micro.matmul, arena, shape, variant == 1);
            Matmul p = matmul_of(arena, shape, weights);
            if (variant == 0) std::fill_n(p.out.data, shape.rows * p.out.stride, kNaN);
            if (variant == 1) p.addend = {p.out.data, p.out.stride};
            if (variant == 2) p.addend = {arena.random(shape.rows * shape.columns), shape.columns};
            if (variant == 2) p.bias = arena.random(shape.columns);
            p.backwards = variant == 2;
            p.relu = variant == 1;
            backend.micro.matmul->multiply(p, backend.micro.matmul->panels(p.columns));
          });
    }
  }
}

TEST_CASE("multiply keeps NaN and infinity in their own rows") {
  const Shape shape{40, 3, 37};
  compare_with_reference("wild", {1e4, 8000}, [&](const CpuBackend& backend, Arena& arena) {
    const Array<Real> weights = packed(*backend.micro.matmul, arena, shape, false);
    Matmul p = matmul_of(arena, shape, weights);
    p.a.data = arena.wild(shape.rows * p.a.stride);
    backend.micro.matmul->multiply(p, backend.micro.matmul->panels(p.columns));
  });
}

TEST_CASE("no split of rows or panels changes the bits of a product") {
  for (const Shape shape : {Shape{110, 40, 151}, Shape{22, 600, 83}}) {
    check_splits(shape.name(), shape.rows,
                 [&](const CpuBackend& backend, Arena& arena, const std::vector<Range>& parts) {
                   const Array<Real> weights = packed(*backend.micro.matmul, arena, shape, false);
                   const Matmul whole = matmul_of(arena, shape, weights);
                   const Real* bias = arena.random(shape.columns);
                   for (const Range rows : parts) {
                     Matmul p = whole;
                     p.rows = rows.size();
                     p.a.data += rows.begin * p.a.stride;
                     p.out.data += rows.begin * p.out.stride;
                     p.addend = {p.out.data, p.out.stride};
                     p.bias = bias;
                     p.backwards = rows.begin % 2 == 1;
                     const Index count = backend.micro.matmul->panels(p.columns).end;
                     const Index cut = rows.begin % count;
                     for (const Range panels : {Range{0, cut}, Range{cut, count}}) {
                       backend.micro.matmul->multiply(p, panels);
                     }
                   }
                 });
  }
}

TEST_CASE("an epilogue meets each result once, however threads share the product") {
  const ElementwiseProgram add_one{
      .inputs = 1,
      .code = {{.opcode = Opcode::kAffine, .a = 0, .alpha = 1, .beta = 1}},
      .outputs = {1}};
  for (const Shape shape :
       {Shape{0, 4, 9}, Shape{13, 300, 411}, Shape{301, 20, 700}, Shape{700, 20, 99}}) {
    for (const CpuBackend* backend : cpu_backends()) {
      Arena arena;
      const WeightView view{arena.random(shape.inner * shape.columns), shape.inner, shape.columns};
      const Array<Real> weights = backend->matmul->pack(view, nullptr);
      std::vector<Real> expected(shape.rows * shape.columns);
      Matmul p = matmul_of(arena, shape, weights);
      p.weights = view;
      p.out = {expected.data(), shape.columns};
      backend->matmul->multiply_serial(p);
      for (Real& item : expected) item += 1;
      for (const int threads : {1, 2, 3}) {
        set_thread_count(threads);
        std::vector<Real> out(expected.size(), kNaN);
        p.out.data = out.data();
        p.epilogue = &add_one;
        backend->matmul->multiply(p);
        CHECK(out == expected);
      }
    }
  }
  set_thread_count(0);
}

TEST_CASE("a step's product is the same while it reads ahead") {
  for (const Shape shape : shapes()) {
    compare_with_reference(
        shape.name(), shape.tolerance(), [&](const CpuBackend& backend, Arena& arena) {
          const Array<Real> weights = packed(*backend.micro.matmul, arena, shape, false);
          Matmul p = matmul_of(arena, shape, weights);
          p.stepwise = true;
          ReadAhead read_ahead;
          for (const Index count : {0, 5, 3000}) read_ahead.add(arena.random(count), count);
          backend.micro.matmul->multiply(p, backend.micro.matmul->panels(p.columns));
        });
  }
}

TEST_CASE("multiply_transposed agrees with the reference") {
  for (const Shape shape : shapes()) {
    for (int variant = 0; variant < 3; ++variant) {
      compare_with_reference(text(shape.name(), " variant ", variant), shape.tolerance(),
                             [&](const CpuBackend& backend, Arena& arena) {
                               TransposedMatmul p = transposed_matmul_of(arena, shape);
                               p.accumulate = variant == 1;
                               if (variant > 0) p.column_sums = arena.random(shape.columns);
                               if (!p.accumulate)
                                 std::fill_n(p.out.data, shape.rows * p.out.stride, kNaN);
                               backend.micro.matmul->multiply_transposed(p);
                             });
    }
  }
}

TEST_CASE("no split of rows or columns changes the bits of a transposed product") {
  const Shape shape{30, 300, 77};
  check_splits(
      shape.name(), shape.rows,
      [&](const CpuBackend& backend, Arena& arena, const std::vector<Range>& parts) {
        const TransposedMatmul whole = transposed_matmul_of(arena, shape);
        for (const Range rows : parts) {
          for (const Range columns : {Range{0, rows.begin}, Range{rows.begin, shape.columns}}) {
            TransposedMatmul p = whole;
            p.rows = rows.size();
            p.columns = columns.size();
            p.a.data += rows.begin;
            p.b.data += columns.begin;
            p.out.data += (rows.begin * p.out.stride) + columns.begin;
            backend.micro.matmul->multiply_transposed(p);
          }
        }
      });
}

TEST_CASE("transpose agrees with the reference") {
  for (const Index rows : kWidths) {
    for (const Index columns : {0, 1, 8, 16, 35}) {
      compare_with_reference(
          text(rows, " x ", columns), {}, [&](const CpuBackend& backend, Arena& arena) {
            const ConstMatrix in{arena.wild(rows * (columns + 1)), columns + 1};
            backend.micro.matmul->transpose(in, rows, columns,
                                            {arena.random(columns * (rows + 2)), rows + 2});
          });
    }
  }
}

}  // namespace
}  // namespace sampan::test
