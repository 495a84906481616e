// The kernels of convolution, pooling and batch norm.

#include <doctest/doctest.h>

#include "compare.h"
#include "sampan/backend/cpu/convolution/microkernels.h"
#include "sampan/base/error.h"

namespace sampan::test {
namespace {

constexpr Index kReach = 50;

Patches random_patches(Arena& arena, Index rows, Index columns, Index channels = 1) {
  return {arena.random((2 * kReach) + channels),
          {arena.indices(rows, 0, kReach + 1), static_cast<std::size_t>(rows)},
          {arena.indices(columns, 0, kReach + 1), static_cast<std::size_t>(columns)}};
}

// Last to first, with a gap after each.
ScatteredRows scattered_rows(Arena& arena, Index rows, Index width) {
  Index* starts = arena.indices(rows, 0, 1);
  for (Index r = 0; r < rows; ++r) starts[r] = (rows - 1 - r) * (width + 1);
  return {arena.random(rows * (width + 1)), starts, /*relu=*/width % 2 == 1};
}

void multiply(const CpuBackend& backend, Arena& arena, Index rows, Index inner, Index columns,
              bool extras, const std::vector<Range>& parts) {
  const Range panels{0, divide_up(columns, backend.micro.matmul->panel_width)};
  const Array<Real> packed(backend.micro.matmul->packed_size(inner, columns));
  backend.micro.matmul->pack({arena.random(inner * columns), columns}, false, inner, columns,
                             panels, packed.data());
  const PatchMatmul whole{.a = random_patches(arena, rows, inner),
                          .packed = packed.data(),
                          .columns = columns,
                          .panels = panels,
                          .bias = extras ? arena.random(columns) : nullptr,
                          .out = scattered_rows(arena, rows, columns),
                          .accumulate = extras};
  for (const Range part : parts) {
    PatchMatmul matmul = whole;
    matmul.a.rows = whole.a.rows.subspan(part.begin, part.size());
    matmul.out.rows += part.begin;
    backend.micro.convolution->multiply(matmul);
  }
}

TEST_CASE("the product of patches agrees with the reference") {
  for (const Index columns : kWidths) {
    for (const auto& [rows, inner] :
         {std::pair<Index, Index>{0, 3}, {1, 1}, {5, 0}, {8, 27}, {19, 9}, {7, 701}}) {
      for (const bool extras : {false, true}) {
        compare_with_reference(text(rows, " x ", inner, " x ", columns), {16, 64 + (inner / 2.0)},
                               [&](const CpuBackend& backend, Arena& arena) {
                                 multiply(backend, arena, rows, inner, columns, extras,
                                          {{0, rows}});
                               });
      }
    }
  }
}

TEST_CASE("a position's bits do not depend on its tile") {
  check_splits("patches", 29, [](const CpuBackend& backend, Arena& arena, const auto& parts) {
    for (const Index columns : {8, 16, 75}) multiply(backend, arena, 29, 400, columns, true, parts);
  });
}

TEST_CASE("depthwise convolution agrees with the reference") {
  for (const Index channels : kWidths) {
    for (const auto& [rows, taps] : {std::pair<Index, Index>{0, 3}, {1, 0}, {8, 9}, {19, 25}}) {
      compare_with_reference(text(rows, " x ", taps, " x ", channels), {16, 64},
                             [&](const CpuBackend& backend, Arena& arena) {
                               const Patches a = random_patches(arena, rows, taps, channels);
                               Real* filters = arena.random(taps * channels);
                               const Real* bias = rows == 8 ? nullptr : arena.random(channels);
                               backend.micro.convolution->depthwise(
                                   a, channels, filters, bias,
                                   scattered_rows(arena, rows, channels));
                               backend.micro.convolution->depthwise_gradient(
                                   a, channels, arena.random(rows * channels), filters);
                             });
    }
  }
}

TEST_CASE("pooling agrees with the reference") {
  // The first and last windows of each line lie wholly outside the image.
  const Window window{{{2, 1, 0, 1, 3, 2}, {3, 2, 1, 1, 4, 3}, {2, 2, 2, 1, 5, 5}}};
  for (const Index channels : kWidths) {
    for (const Pool pool : {Pool::kMax, Pool::kFirstMax, Pool::kAverage, Pool::kPaddedAverage}) {
      compare_with_reference(
          text("pool ", static_cast<int>(pool), " of ", channels), {8, 8},
          [&](const CpuBackend& backend, Arena& arena) {
            const Pooling pooling{pool, window, channels};
            const Index cells = volume(window, &WindowAxis::input_size) * channels;
            const Index size = volume(window, &WindowAxis::output_size) * channels;
            const bool max = pool == Pool::kMax || pool == Pool::kFirstMax;
            Real* x = max ? arena.wild(cells) : arena.random(cells);
            for (Index i = 0; i < cells; i += 3) x[i] = 1;  // ties
            Real* y = arena.random(size);
            backend.micro.pooling->pool(pooling, x, {0, 2}, y);
            backend.micro.pooling->pool(pooling, x, {2, 6}, y);
            backend.micro.pooling->pool_gradient(pooling, x, y, arena.random(size),
                                                 arena.wild(cells));
          });
    }
  }
}

TEST_CASE("batch norm agrees with the reference") {
  for (const Index channels : kWidths) {
    for (const Index rows : {0, 1, 37}) {
      for (const Real limit : {Real{0.5}, kInfinity}) {
        compare_with_reference(
            text(rows, " x ", channels), {16, 64}, [&](const CpuBackend& backend, Arena& arena) {
              const BatchNormMicrokernels& kernels = *backend.micro.batch_norm;
              const Index size = rows * channels;
              const Normalization form{channels,
                                       arena.random(channels),
                                       arena.random(channels),
                                       arena.random(channels),
                                       -limit,
                                       limit};
              const Real* x = arena.random(size);
              Real* dy = arena.random(size);
              kernels.deviation_sums(x, rows, channels, arena.wild(2 * channels));
              kernels.normalize(form, arena.wild(size), rows, arena.random(size));
              kernels.gradient_sums(form, x, dy, rows, arena.wild(2 * channels));
              const Real* slope = arena.random(channels);
              kernels.gradient(form, slope, arena.random(channels), x, dy, rows, dy);
            });
      }
    }
  }
}

}  // namespace
}  // namespace sampan::test
