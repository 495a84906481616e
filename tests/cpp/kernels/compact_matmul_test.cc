#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "compare.h"
#include "sampan/base/error.h"

namespace sampan::test {
namespace {

struct CompactShape {
  Index rows = 0;
  Index inner = 0;
  Index columns = 0;

  std::string name() const { return text(rows, " x ", inner, " x ", columns); }
};

// Every tile and every remainder of K, then sizes past each limit of blocking.
std::vector<CompactShape> compact_shapes() {
  std::vector<CompactShape> all{{0, 3, 5}, {1, 1100, 70}, {8, 530, 9}, {150, 5, 19}, {397, 3, 2}};
  for (const Index rows : {1, 2, 3, 4, 5, 6, 7, 13}) {
    for (const Index columns : {1, 4, 8, 16, 23, 33, 64, 133})
      all.push_back({rows, 1 + ((rows * (columns + 1)) % 19), columns});
  }
  return all;
}

// A product with random rows and weights, which a case may change before it runs.
struct CompactProduct {
  CompactProduct(Arena& arena, Precision precision, CompactShape shape, bool transposed = false)
      : a(arena.random(shape.rows * (shape.inner + 1), -1, 3)),
        p{.rows = shape.rows,
          .inner = shape.inner,
          .columns = shape.columns,
          .a = {a, shape.inner + 1},
          .weights = {nullptr, shape.inner, shape.columns, transposed},
          .out = {arena.random(shape.rows * (shape.columns + 2)), shape.columns + 2}} {
    const Real* const drawn = arena.random(shape.inner * shape.columns);
    for (Index i = 0; i < shape.inner * shape.columns; ++i) {
      halves.push_back(scalar::to_bfloat16(static_cast<float>(drawn[i])));
      integers.push_back(static_cast<std::int8_t>(std::floor(drawn[i] * 127.9)));
    }
    if (precision == Precision::kBfloat16) {
      p.weights.halves = halves.data();
    } else {
      p.weights.integers = integers.data();
      p.weights.scales = arena.random(shape.columns, 0.001, 0.01);
    }
  }

  void multiply(const Backend& backend, const std::vector<Range>& parts) const {
    const Array<Real> packed = backend.matmul->pack(p.weights, nullptr);
    for (const Range rows : parts) {
      Matmul part = p;
      part.packed = packed.data();
      part.rows = rows.size();
      part.a.data += rows.begin * p.a.stride;
      part.out.data += rows.begin * p.out.stride;
      if (p.addend.data != nullptr) part.addend.data += rows.begin * p.addend.stride;
      backend.matmul->multiply(part);
    }
  }
  void multiply(const Backend& backend) const { multiply(backend, {{0, p.rows}}); }

  Real* a;
  Matmul p;
  std::vector<std::uint16_t> halves;
  std::vector<std::int8_t> integers;
};

void compare_compact(Precision precision, CompactShape shape, Tolerance tolerance) {
  for (int variant = 0; variant < 4; ++variant) {
    compare_with_reference(text(shape.name(), " variant ", variant), tolerance,
                           [&](const CpuBackend& backend, Arena& arena) {
                             CompactProduct product(arena, precision, shape, variant == 1);
                             Matmul& p = product.p;
                             if (variant == 0)
                               std::fill_n(p.out.data, shape.rows * p.out.stride, kNaN);
                             if (variant == 1) p.addend = {p.out.data, p.out.stride};
                             if (variant > 1)
                               p.addend = {arena.random(shape.rows * shape.columns), shape.columns};
                             if (variant > 1) p.bias = arena.random(shape.columns);
                             if (variant == 3) p.inner = 0;  // as for a scan's first state
                             p.backwards = variant == 2;
                             p.relu = variant == 1;
                             product.multiply(backend);
                           });
  }
}

TEST_CASE("bfloat16 rounds to the nearest, and ties to even") {
  const auto rounded = [](float x) { return scalar::from_bfloat16(scalar::to_bfloat16(x)); };
  CHECK(rounded(257) == 256);
  CHECK(rounded(257.01F) == 258);
  CHECK(rounded(-259) == -260);
  CHECK(std::isinf(rounded(std::numeric_limits<float>::infinity())));
  CHECK(std::isnan(rounded(std::bit_cast<float>(0x7f800001))));
  CHECK(std::isnan(rounded(std::bit_cast<float>(0xffffffff))));
}

TEST_CASE("bfloat16 products agree with the reference") {
  for (const CompactShape shape : compact_shapes())
    compare_compact(Precision::kBfloat16, shape, {8, 8 + (2 * static_cast<double>(shape.inner))});
}

TEST_CASE("int8 products have the bits of the reference") {
  for (const CompactShape shape : compact_shapes()) compare_compact(Precision::kInt8, shape, {});
}

// A pair of these products is beyond 16 bits, and the longest sum of them just fits in 32.
TEST_CASE("int8 sums of the largest products are exact") {
  for (const CpuBackend* backend : cpu_backends()) {
    for (const Index inner : {Index{2}, Index{67}, kLongestInt8Sum}) {
      for (const Real item : {255, -255}) {
        INFO(text(backend->name, ": ", inner, " times ", item));
        const std::vector<Real> a(inner, item);
        const std::vector<Real> scales{1, 1};
        std::vector<std::int8_t> weights(2 * inner, 127);
        std::fill_n(weights.begin(), inner, -128);
        const WeightView view{nullptr, inner, 2, true, nullptr, weights.data(), scales.data()};
        const Array<Real> packed = backend->matmul->pack(view, nullptr);
        std::vector<Real> out(2);
        backend->matmul->multiply(
            {1, inner, 2, {a.data(), inner}, view, packed.data(), {}, nullptr, {out.data(), 2}});
        const Real sum = item * static_cast<Real>(inner);
        CHECK(out == std::vector<Real>{sum * -128, sum * 127});
      }
    }
  }
}

TEST_CASE("int8 products of wild, tiny and constant rows have the bits of the reference") {
  for (const Index inner : {3, 21}) {
    compare_with_reference(text("inner ", inner), {}, [&](const CpuBackend& backend, Arena& arena) {
      CompactProduct product(arena, Precision::kInt8, {60, inner, 37});
      Real* row = arena.wild(60 * (inner + 1));
      product.p.a.data = row;
      for (const Real item : {0.0, 1e-44, -1e-37, 1e-35, 3.0, -3.0, 3e38}) {
        std::fill_n(row, inner, item);
        row += inner + 1;
      }
      // Both ends round up, which would be level 256.
      std::fill_n(row, inner, 127.5);
      row[0] = -127.5;
      product.multiply(backend);
    });
  }
}

TEST_CASE("in int8, a NaN or an infinity makes its own row NaN") {
  for (const CpuBackend* backend : cpu_backends()) {
    Arena arena;
    const CompactProduct product(arena, Precision::kInt8, {4, 21, 3});
    product.a[0] = kNaN;
    product.a[22 + 20] = kInfinity;
    product.a[44 + 7] = -kInfinity;
    product.multiply(*backend);
    for (Index r = 0; r < 4; ++r) {
      for (Index c = 0; c < 3; ++c) CHECK(std::isnan(product.p.out.data[(r * 5) + c]) == (r < 3));
    }
  }
}

TEST_CASE("no split of rows changes the bits of a compact product") {
  for (const Precision precision : {Precision::kBfloat16, Precision::kInt8}) {
    for (const CompactShape shape : {CompactShape{150, 9, 70}, CompactShape{10, 600, 19}}) {
      check_splits(shape.name(), shape.rows,
                   [&](const CpuBackend& backend, Arena& arena, const std::vector<Range>& parts) {
                     CompactProduct(arena, precision, shape).multiply(backend, parts);
                   });
    }
  }
}

TEST_CASE("no split of panels changes the bits of a compact product") {
  for (const Precision precision : {Precision::kBfloat16, Precision::kInt8}) {
    check_splits("panels", 6,
                 [&](const CpuBackend& backend, Arena& arena, const std::vector<Range>& parts) {
                   CompactProduct product(arena, precision, {3, 7, 400});
                   const CompactMatmulMicrokernels* micro = backend.micro.int8;
                   if (precision == Precision::kBfloat16) micro = backend.micro.bfloat16;
                   const auto packed = Array<Real>::filled(micro->packed_size(7, 400), kNaN);
                   const Index count = divide_up(400, micro->panel_width);
                   product.p.packed = packed.data();
                   for (const Range part : parts) {
                     const Range panels{count * part.begin / 6, count * part.end / 6};
                     micro->pack(product.p.weights, panels, packed.data());
                     micro->multiply(product.p, panels);
                   }
                 });
  }
}

}  // namespace
}  // namespace sampan::test
