#include "sampan/backend/cuda/kernels/steps.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

void copy_rows(ConstMatrix in, Index rows, Index width, Matrix out) {
  run_for_items(rows, CopyCommand{width, in.data, in.stride, rows, out.data, out.stride});
}

void copy_and_pad(In in, Index kept, Index rows, Index width, Out out) {
  run_for_items(rows, CopyCommand{width, in, width, kept, out, width});
}

void gather(In in, const Index* host_index, Index rows, Index width, Out out) {
  const Staged<Index> staged(host_index, rows);
  const Ids index = staged.view();
  launch(rows, width, [=] SAMPAN_SHARED(Index r, Index j) {
    out[(r * width) + j] = index[r] < 0 ? 0 : in[(index[r] * width) + j];
  });
}

// Row targets[s] of out, or else row s, gets the sum over segment s.
void sum_segments(DeviceSegments segments, Ids index, In weights, In in, Index width,
                  bool accumulate, Ids targets, Out out) {
  reduce<Sum>(
      segments, width,
      [=] SAMPAN_SHARED(Index, Index e, Index j) {
        const Index row = index == nullptr ? e : index[e];
        if (row < 0) return Sum{};
        return Sum{(weights == nullptr ? 1 : weights[e]) * in[(row * width) + j]};
      },
      [=] SAMPAN_SHARED(Index s, Index j, Sum sum) {
        Real& item = out[((targets == nullptr ? s : targets[s]) * width) + j];
        item = static_cast<Real>(accumulate ? item + sum.value : sum.value);
      });
}

void segment_sum(Segments segments, const Index* index, In weights, In in, Index width,
                 bool accumulate, Out out) {
  const StagedSegments staged(segments);
  if (weights != nullptr) weights = weights + staged.first();
  if (index == nullptr) {
    return sum_segments(staged.segments(), {}, weights, in + (staged.first() * width), width,
                        accumulate, {}, out);
  }
  const Staged<Index> rows(index + staged.first(), staged.items());
  sum_segments(staged.segments(), rows.view(), weights, in, width, accumulate, {}, out);
}

void scatter_add(In in, const Index* index, Index rows, Index width, Out out) {
  const StagedGroups groups({index, index + rows});
  sum_segments(groups.segments(), groups.places(), {}, in, width, true, groups.keys(), out);
}

void gather_columns(In in, Index in_width, const Index* host_index, Index rows, Index out_width,
                    Out out) {
  const Staged<Index> staged(host_index, out_width);
  const Ids index = staged.view();
  launch(rows, out_width, [=] SAMPAN_SHARED(Index r, Index j) {
    out[(r * out_width) + j] = in[(r * in_width) + index[j]];
  });
}

void scatter_columns(In in, Index in_width, const Index* index, Index rows, Index out_width,
                     Out out) {
  const StagedGroups groups({index, index + in_width});
  const DeviceSegments segments = groups.segments();
  const Ids places = groups.places();
  const Ids targets = groups.keys();
  fill(out, rows * out_width, 0);
  launch(rows, segments.count, [=] SAMPAN_SHARED(Index r, Index s) {
    Real sum = 0;
    for (Index e = segments.begin(s); e < segments.end(s); ++e)
      sum += in[(r * in_width) + places[e]];
    out[(r * out_width) + targets[s]] = sum;
  });
}

// The rows of `in` are numbered from `first`.
void find_maxima(DeviceSegments segments, In in, Index width, Index first, Out maxima,
                 Index* host_argmax) {
  const Scratch<Index> found(segments.count * width);
  const View<Index> argmax = found.view();
  reduce<FirstMax>(
      segments, width,
      [=] SAMPAN_SHARED(Index, Index r, Index j) { return FirstMax{in[(r * width) + j], r}; },
      [=] SAMPAN_SHARED(Index s, Index j, FirstMax best) {
        maxima[(s * width) + j] = best.value;
        argmax[(s * width) + j] = best.place < 0 ? -1 : first + best.place;
      });
  found.download(host_argmax, segments.count * width);
}

void segment_max(Segments segments, In in, Index width, Out out, Index* argmax) {
  const StagedSegments staged(segments);
  find_maxima(staged.segments(), in + (staged.first() * width), width, staged.first(), out, argmax);
}

void row_maxima(In in, Index rows, Index width, Out maxima, Index* columns) {
  find_maxima({rows, width}, in, 1, 0, maxima, columns);
  for (Index r = 0; r < rows; ++r) columns[r] = width > 0 ? columns[r] - (r * width) : 0;
}

// Rows seldom share an argmax, so atomic additions seldom have an order to differ in.
void scatter_argmax(In in, const Index* host_argmax, Index rows, Index width, Out out) {
  const Staged<Index> staged(host_argmax, rows * width);
  const Ids argmax = staged.view();
  launch(rows, width, [=] SAMPAN_SHARED(Index r, Index j) {
    const Index at = (r * width) + j;
    if (argmax[at] < 0) return;
#ifdef __CUDA_ARCH__
    atomicAdd(&out[(argmax[at] * width) + j], in[at]);
#else
    out[(argmax[at] * width) + j] += in[at];
#endif
  });
}

void row_sums(In in, Index rows, Index width, Out out) {
  sum_segments({rows, width}, {}, {}, in, 1, false, {}, out);
}

void column_sums(ConstMatrix in, Index rows, Index width, Out out) {
  sum_columns(in.data, in.stride, rows, width, false, out);
}

void misses(In scores, const Index* host_labels, Index rows, Index width, Index top_k, Out out) {
  const Staged<Index> staged(host_labels, rows);
  const Ids labels = staged.view();
  reduce<Sum>(
      {rows, width}, 1,
      [=] SAMPAN_SHARED(Index r, Index i, Index) {
        const Index first = r * width;
        return Sum{scalar::outranks(scores[i], i - first, scores[first + labels[r]], labels[r])};
      },
      [=] SAMPAN_SHARED(Index r, Index, Sum better) {
        out[r] = scalar::missed(better.value, top_k);
      });
}

void dropout(In in, const RowKeys& host_keys, Real rate, Index rows, Index width, Out out) {
  const StagedRowKeys staged(host_keys);
  const DeviceRowKeys keys = staged.keys();
  const Index threshold = scalar::dropout_threshold(rate);
  // A thread finds its row's key once for several columns.
  const Index lanes = std::min(width, divide_up(width, 8 * kWarp) * kWarp);
  launch(rows, lanes, [=] SAMPAN_SHARED(Index r, Index lane) {
    const RandomKey key = keys[r];
    for (Index j = lane; j < width; j += lanes) {
      const Index at = (r * width) + j;
      out[at] = scalar::dropout_draw(key, j) > threshold ? in[at] : 0;
    }
  });
}

}  // namespace

void sum_columns(In in, Index stride, Index rows, Index width, bool accumulate, Out out) {
  reduce<Sum>(
      {1, rows}, width,
      [=] SAMPAN_SHARED(Index, Index r, Index j) { return Sum{in[(r * stride) + j]}; },
      [=] SAMPAN_SHARED(Index, Index j, Sum sum) {
        out[j] = static_cast<Real>(accumulate ? out[j] + sum.value : sum.value);
      });
}

void add_row_kernels(Tables& tables) {
  RowKernels& rows = tables.rows;
  rows.copy = copy_rows;
  rows.copy_and_pad = Entry<copy_and_pad>();
  rows.gather = Entry<gather>();
  rows.scatter_add = Entry<scatter_add>();
  rows.gather_columns = Entry<gather_columns>();
  rows.scatter_columns = Entry<scatter_columns>();
  rows.segment_sum = Entry<segment_sum>();
  rows.segment_max = Entry<segment_max>();
  rows.scatter_argmax = Entry<scatter_argmax>();
  rows.row_sums = Entry<row_sums>();
  rows.column_sums = Entry<column_sums>();
  rows.row_maxima = Entry<row_maxima>();
  rows.misses = Entry<misses>();
  rows.dropout = Entry<dropout>();
}

}  // namespace sampan::cuda
