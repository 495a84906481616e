#include "sampan/graph/call.h"

#include <algorithm>
#include <cmath>

#include "sampan/backend/elementwise.h"
#include "sampan/base/error.h"
#include "sampan/graph/op.h"
#include "sampan/graph/transfer.h"

namespace sampan {
void Call::allocate() const {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (i < donors.size() && donors[i] != kNone) {
      const Array<Real>& memory = in(donors[i]).reals;
      if (memory.unique() && memory.size() == outputs[i]->size()) outputs[i]->reals = memory;
    }
    outputs[i]->allocate();
  }
}

const std::string& Call::title() const { return context->graph->title(node->layer); }

// A layer may transform an input before an op finds it wrong, and a message must then name that
// input, not the layer itself.
const std::string& Call::source(int input) const {
  const Graph& graph = *context->graph;
  int value = node->inputs[input];
  // A memory may be its own source, so the walk is bounded.
  for (int steps = 0; steps < graph.node_count(); ++steps) {
    const Node& maker = graph.node(graph.producer(value));
    if (maker.inputs.empty() || maker.inputs[0] == kNone) break;
    const int from = maker.inputs[0];
    const bool own_step = maker.layer == node->layer && !maker.backward &&
                          graph.type(from).layout == graph.type(value).layout;
    if (!own_step && !maker.op->traits().boundary) break;
    value = from;
  }
  return graph.source_title(value);
}

void Call::check_same_samples(int first, int second) const {
  const Index expected = in(first).structure->samples();
  const Index found = in(second).structure->samples();
  if (expected == found) return;
  throw ModelError(text(title(), " needs equally many samples from its inputs, but ", source(first),
                        " gives ", expected, " and ", source(second), " gives ", found));
}

void Call::check_aligned(int first, int second) const {
  const Structure& a = *in(first).structure;
  const Structure& b = *in(second).structure;
  if (&a == &b) return;
  // Layers that re-cut the batch leave only the totals to compare.
  if (a.level() * b.level() == 0 && a.samples() != b.samples() && a.rows() == b.rows()) return;
  check_same_samples(first, second);
  if (a.level() == 0 && b.level() == 0) return;
  for (Index sample = 0; sample < a.samples(); ++sample) {
    if (a.first_row(sample + 1) == b.first_row(sample + 1)) continue;
    const std::string counts =
        text(title(), " pairs its inputs row by row, but in sample ", a.origin(sample).sample, " ",
             source(first), " has ", a.rows_of(sample).size(), " rows and ", source(second),
             " has ", b.rows_of(sample).size());
    if (a.level() == b.level()) throw DataError(text(counts, "; their lengths must be equal"));
    throw ModelError(text(counts, ". The first is ", level_name(a.level()), " and the second is ",
                          level_name(b.level()),
                          ". Reduce the deeper one with layer.pooling or layer.last_seq, or "
                          "repeat the other with layer.expand"));
  }
  if (const std::optional<Index> sample = first_unlike_nesting(a, b)) {
    throw DataError(text(title(), " pairs its inputs row by row, but in sample ",
                         a.origin(*sample).sample, " ", source(first), " has sub-sequences of ",
                         part_lengths_text(a, *sample), " rows and ", source(second), " of ",
                         part_lengths_text(b, *sample), "; their lengths must be equal"));
  }
}

void Call::check_aligned() const {
  const Graph& graph = *context->graph;
  int first = kNone;
  for (int i = 0; i < input_count(); ++i) {
    if (!has(i) || !in(i).structure) continue;
    if (first == kNone) first = i;
    if (graph.type(node->inputs[i]).domain == graph.type(node->inputs[first]).domain) {
      check_aligned(first, i);
    }
  }
}

void Call::check_width(int input, Index width) const {
  if (in(input).width == width) return;
  throw ModelError(text(title(), " needs rows of ", width, " numbers from ", source(input),
                        ", but got rows of ", in(input).width));
}

void Call::check_no_nan(int input, Range rows) const {
  const Value& x = in(input);
  const Index count = rows.size() * x.width;
  if (std::isfinite(backend().elementwise->largest_magnitude(x.row(rows.begin), count))) return;
  const Value seen = to_host(x);
  const Real* first = seen.row(rows.begin);
  const Index at = std::find_if(first, first + count, [](Real r) { return std::isnan(r); }) - first;
  if (at == count) return;
  const std::string sample =
      x.structure ? text(" in sample ", x.batch_sample(rows.begin + (at / x.width))) : "";
  throw NumericError(text(title(), " cannot choose among scores that hold a NaN, and ",
                          x.structure ? source(input) : "its parameter", " has one", sample));
}

void Call::refuse_id(int input, Index row, Index id, Index count) const {
  throw DataError(text(source(input), ", sample ", in(input).batch_sample(row), ": got the id ", id,
                       ", but ", title(), " accepts 0 to ", count - 1));
}

}  // namespace sampan
