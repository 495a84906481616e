#pragma once

// A matmul inside a launch of steps. Each block of a team keeps some columns of the weights in
// shared memory for the whole launch, and computes those columns for all of the team's rows.

#include "sampan/backend/cuda/kernels/commands.h"

namespace sampan::cuda {

// Shared memory is read fastest in these.
struct alignas(16) Quad {
  std::array<Real, 4> items;
};

// The rows that a team has of a command: first, first + stride, and so on.
struct TeamRows {
  Index first;
  Index stride;
  Index count;

  constexpr Index operator[](Index i) const { return first + (i * stride); }
};

struct ResidentWeights {
  // The threads that share a matmul. More would gain little and need more room for their sums.
  static constexpr int kSummingThreads = 256;

  In data;
  int inner = 0;
  int columns = 0;
  bool transposed = false;
  int quads = 0;   // of a block's columns
  int offset = 0;  // in shared memory, of [inner][quads]

  // How many threads share each sum.
  constexpr int parts() const {
    constexpr int kLeastTerms = 8;
    const int most = least(kSummingThreads / quads, inner / kLeastTerms);
    return most < 1 ? 1 : most;
  }
  // A matmul overwrites this much at the start of shared memory.
  constexpr Index working_bytes() const {
    return (inner + (Index{4} * parts() * quads)) * Index{sizeof(Quad)};
  }
  constexpr Index bytes() const { return Index{inner} * quads * Index{sizeof(Quad)}; }

  SAMPAN_SHARED void load(const Block& block) const {
    const View<Quad> held = block.shared<Quad>(offset);
    block.each(inner * quads, [&](int t) {
      const int k = transposed ? t % inner : t / quads;
      const int quad = transposed ? t / inner : t % quads;
      Quad found{};
      for (int i = 0; i < 4; ++i) {
        const Index column = (((block.number() * quads) + quad) * 4) + i;
        if (column >= columns) continue;
        found.items[i] = data[transposed ? (column * inner) + k : (Index{k} * columns) + column];
      }
      held[(k * quads) + quad] = found;
    });
  }
};

struct MatmulCommand {
  int weights;
  In a;
  Index stride;
  EpilogueCommand epilogue;

  // Four rows at a time. A thread sums a part of the terms for those and four columns.
  SAMPAN_SHARED void run(const CommandTables& tables, const ResidentWeights& w, const Block& block,
                         TeamRows rows) const {
    const auto first_column = static_cast<int>(block.number()) * w.quads * 4;
    const int columns = least(w.quads * 4, w.columns - first_column);
    if (columns <= 0) return;
    const int parts = w.parts();
    const View<const Quad> held = block.shared<Quad>(w.offset);
    const View<Quad> factors = block.shared<Quad>();
    const View<Quad> partials = factors + w.inner;  // [parts][4][quads]
    for (Index done = 0; done < rows.count; done += 4) {
      const auto count = static_cast<int>(least<Index>(4, rows.count - done));
      block.each(w.inner, [&](int k) {
        Quad found{};
        for (int i = 0; i < 4; ++i) {
          if (i < count) found.items[i] = a[(rows[done + i] * stride) + k];
        }
        factors[k] = found;
      });
      block.each(parts * w.quads, [&](int t) {
        const int part = t / w.quads;
        const int quad = t % w.quads;
        std::array<Quad, 4> sums{};
        SAMPAN_UNROLL
        for (int k = part; k < w.inner; k += parts) {
          const Quad left = factors[k];
          const Quad right = held[(k * w.quads) + quad];
          for (int i = 0; i < 4; ++i) {
            for (int j = 0; j < 4; ++j) sums[i].items[j] += left.items[i] * right.items[j];
          }
        }
        for (int i = 0; i < 4; ++i) partials[(((part * 4) + i) * w.quads) + quad] = sums[i];
      });
      block.each(count * columns, [&](int t) {
        const int i = t / columns;
        const int j = t % columns;
        Real sum = 0;
        SAMPAN_UNROLL
        for (int part = 0; part < parts; ++part)
          sum += partials[(((part * 4) + i) * w.quads) + (j / 4)].items[j % 4];
        epilogue.finish(epilogue.code_in(tables), rows[done + i], first_column + j, sum);
      });
    }
  }
};

}  // namespace sampan::cuda
