#include "sampan/backend/self_attention.h"

#include <vector>

#include "sampan/backend/cpu/backends.h"
#include "sampan/base/thread_pool.h"

namespace sampan::cpu {
namespace {

// Threads share the queries of a long sequence in blocks of this many: a whole number of panels on
// every instruction set.
constexpr Index kQueryBlock = 256;

struct QueryBlock {
  Index sequence;
  Range queries;
};

// Calls work(block, head, scratch) on all threads, for each head of each block of queries.
void share_heads(const CpuBackend& backend, const SelfAttention& all, Index block_size,
                 FunctionRef<void(const QueryBlock&, Index, Real*)> work) {
  std::vector<QueryBlock> blocks;
  Index longest = 0;
  Index scores = 0;
  for (Index sequence = 0; sequence < all.queries.count; ++sequence) {
    const Index queries = all.queries[sequence].size();
    const Index keys = all.keys[sequence].size();
    for (Index first = 0; first < queries; first = blocks.back().queries.end) {
      blocks.push_back({sequence, {first, first + std::min(block_size, queries - first)}});
    }
    longest = std::max(longest, keys);
    scores += (queries + 16) * keys;  // a few queries take as long as a vector of them
  }
  if (blocks.empty()) return;
  const Index scratch_size = backend.micro.self_attention->scratch_size(longest, all.head_size);
  const Index cost =
      divide_up(scores, std::ssize(blocks)) * (4 + (2 * all.head_size / kFusedPerNumber));
  parallel_pieces(std::ssize(blocks) * all.heads, cost, [&](Range part) {
    const Array<Real> scratch(scratch_size);
    for (Index i = part.begin; i < part.end; ++i)
      work(blocks[i / all.heads], i % all.heads, scratch.data());
  });
}

void attend(const CpuBackend& backend, const SelfAttention& all, Real* y) {
  share_heads(backend, all, kQueryBlock, [&](const QueryBlock& block, Index head, Real* scratch) {
    backend.micro.self_attention->attend(all, block.sequence, head, block.queries, scratch, y);
  });
}

void clear_rows(Real* matrix, Segments segments, Index width) {
  const Index first = segments.starts[0];
  parallel_ranges(segments.starts[segments.count] - first, width, [&](Range rows) {
    std::fill_n(matrix + ((first + rows.begin) * width), rows.size() * width, 0);
  });
}

// All the queries of a head add to the same gradients, so one thread takes them all.
void attend_gradient(const CpuBackend& backend, const SelfAttention& all, const Real* dy,
                     const SelfAttentionGradients& d) {
  if (all.queries.count == 0) return;
  clear_rows(d.k, all.keys, all.width());
  clear_rows(d.v, all.keys, all.width());
  if (d.bias != nullptr) clear_rows(d.bias, all.queries, all.bias_rows * all.heads);
  share_heads(backend, all, std::numeric_limits<Index>::max(),
              [&](const QueryBlock& block, Index head, Real* scratch) {
                backend.micro.self_attention->gradient(all, block.sequence, head, dy, scratch, d);
              });
}

}  // namespace

const SelfAttentionKernels* self_attention_kernels(Isa isa) {
  return bind_kernels<SelfAttentionKernels, attend, attend_gradient>(isa);
}

}  // namespace sampan::cpu
