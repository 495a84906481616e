#include "sampan/graph/graph.h"

#include <algorithm>
#include <queue>
#include <utility>

#include "sampan/base/error.h"
#include "sampan/graph/op.h"

namespace sampan {
namespace {

// From the back, since it is mostly the newest readers that are taken away.
void erase_one(std::vector<int>& items, int item) {
  *std::find(items.rbegin(), items.rend(), item) = items.back();
  items.pop_back();
}

}  // namespace

Type Var::type() const { return graph->type(id); }

Var Var::layout() const { return {graph, type().layout}; }

Dims Var::dims() const { return dims_id == kNone ? Dims{width()} : graph->dims_[dims_id]; }

Var Var::with_dims(Dims dims) const {
  graph->dims_.push_back(std::move(dims));
  return {graph, id, static_cast<int>(graph->dims_.size()) - 1};
}

Var Var::shaped_like(Var model) const {
  return model.width() == width() && model.dims_id != kNone ? Var{graph, id, model.dims_id} : *this;
}

Type rows_like(Var x, Index width, Kind kind) {
  Type type = x.type();
  type.kind = kind;
  type.width = width;
  if (type.domain == kGlobal) type.layout = kNone;
  return type;
}

Type per_sample(Var x, Index width, Kind kind) {
  return {kind, width, 0, x.domain(), x.graph->domain(x.domain()).plan};
}

Type restructured(Var x, int level, Index width, Kind kind) {
  return {kind, width, level, x.domain()};
}

Graph::Graph() : domains_(1), titles_{"the network"} {}

Graph::~Graph() = default;

int Graph::add_layer(std::string title) {
  titles_.push_back(std::move(title));
  return static_cast<int>(titles_.size()) - 1;
}

void Graph::set_place(int layer, bool backward) {
  layer_ = layer;
  backward_ = backward;
}

std::vector<Var> Graph::add(std::unique_ptr<const Op> op, const std::vector<Var>& inputs,
                            const std::vector<Type>& outputs) {
  return add_shared(std::move(op), inputs, outputs);
}

std::vector<Var> Graph::add_shared(std::shared_ptr<const Op> op, const std::vector<Var>& inputs,
                                   const std::vector<Type>& outputs) {
  Node node{std::move(op), {}, {}, layer_, backward_};
  for (const Var& input : inputs) {
    expect(!input || nodes_[producer(input.id)].op != nullptr, "an op reads no removed value");
    node.inputs.push_back(input.id);
  }
  std::vector<Var> results;
  for (Type type : outputs) {
    const int id = value_count();
    if (type.layout == kNone) type.layout = id;
    values_.push_back({type, kNone, layer_});
    node.outputs.push_back(id);
    results.push_back(var(id));
  }
  nodes_.push_back(std::move(node));
  link(node_count() - 1);
  return results;
}

int Graph::add_domain(int parent) {
  domains_.push_back({parent, domains_[parent].depth + 1});
  return domain_count() - 1;
}

void Graph::link(int node) {
  for (const int input : nodes_[node].inputs) {
    if (input != kNone) values_[input].readers.push_back(node);
  }
  for (const int output : nodes_[node].outputs) values_[output].producer = node;
}

void Graph::unlink(int node) {
  for (const int input : nodes_[node].inputs) {
    if (input != kNone) erase_one(values_[input].readers, node);
  }
}

void Graph::set_input(int node, int position, int value) {
  unlink(node);
  nodes_[node].inputs[position] = value;
  link(node);
}

void Graph::rewrite(int node, std::shared_ptr<const Op> op, std::vector<int> inputs,
                    std::vector<int> outputs) {
  unlink(node);
  nodes_[node].op = std::move(op);
  nodes_[node].inputs = std::move(inputs);
  nodes_[node].outputs = std::move(outputs);
  link(node);
}

void Graph::replace(int old, int value) {
  for (const int reader : std::exchange(values_[old].readers, {})) {
    std::vector<int>& inputs = nodes_[reader].inputs;
    *std::find(inputs.begin(), inputs.end(), old) = value;
    values_[value].readers.push_back(reader);
  }
  // What was made from `old` still names its layout, which may now lose its last reader. A
  // successor is left without one of its own, so that no chain of them is a circle.
  const auto succeed = [&](int from, int to) {
    values_[from].replacement = to;
    values_[to].replacement = kNone;
  };
  const int layout = type(old).layout;
  const int successor = type(value).layout;
  if (layout != old && layout != successor) succeed(layout, successor);
  succeed(old, value);
}

void Graph::remove(int node) { rewrite(node, nullptr, {}, {}); }

void Graph::remove_unused(int node) {
  const auto unread = [&](int value) { return readers(value).empty(); };
  for (std::vector<int> pending{node}; !pending.empty();) {
    const int id = pending.back();
    pending.pop_back();
    const Node& candidate = nodes_[id];
    if (!candidate.op || !std::all_of(candidate.outputs.begin(), candidate.outputs.end(), unread)) {
      continue;
    }
    for (const int input : candidate.inputs) {
      if (input != kNone) pending.push_back(producer(input));
    }
    remove(id);
  }
}

void Graph::prune() {
  std::vector<bool> needed(nodes_.size());
  std::vector<int> pending;
  for (int id = 0; id < node_count(); ++id) {
    if (nodes_[id].op && nodes_[id].outputs.empty()) pending.push_back(id);
  }
  while (!pending.empty()) {
    const int id = pending.back();
    pending.pop_back();
    if (needed[id]) continue;
    needed[id] = true;
    for (const int input : nodes_[id].inputs) {
      if (input != kNone) pending.push_back(producer(input));
    }
  }
  for (int id = node_count() - 1; id >= 0; --id) {
    if (!needed[id]) remove(id);
  }
}

Type Graph::type(int value) const {
  Type type = values_[value].type;
  while (values_[type.layout].replacement != kNone && !nodes_[producer(type.layout)].op) {
    type.layout = values_[type.layout].replacement;
  }
  return type;
}

const std::string& Graph::source_title(int value) const {
  while (nodes_[producer(value)].op->traits().boundary) value = nodes_[producer(value)].inputs[0];
  return titles_[values_[value].layer];
}

int Graph::home(int node) const {
  int deepest = kGlobal;
  for (const std::vector<int>* values : {&nodes_[node].inputs, &nodes_[node].outputs}) {
    for (const int value : *values) {
      // A domain is made after the one that encloses it.
      if (value != kNone) deepest = std::max(deepest, values_[value].type.domain);
    }
  }
  return deepest;
}

bool Graph::within(int inner, int outer) const {
  while (inner > outer) inner = domains_[inner].parent;
  return inner == outer;
}

std::vector<int> Graph::sorted() const {
  std::vector<std::vector<int>> before(nodes_.size());
  for (int id = 0; id < node_count(); ++id) {
    const Node& entry = nodes_[id];
    for (std::size_t i = entry.op && entry.op->traits().memory ? 1 : 0; i < entry.inputs.size();
         ++i) {
      if (entry.inputs[i] != kNone) before[id].push_back(producer(entry.inputs[i]));
    }
  }
  std::vector<int> order = topological_order(before);
  std::erase_if(order, [&](int id) { return !nodes_[id].op; });
  return order;
}

Var emit(std::unique_ptr<const Op> op, const std::vector<Var>& inputs, const Type& output) {
  const auto present = std::find_if(inputs.begin(), inputs.end(),
                                    [](const Var& input) { return static_cast<bool>(input); });
  const bool copies = op->traits().copies_rows || op->traits().marker;
  const Var result = present->graph->add(std::move(op), inputs, {output})[0];
  return copies ? result.shaped_like(*present) : result;
}

std::vector<int> topological_order(const std::vector<std::vector<int>>& before) {
  const int count = static_cast<int>(before.size());
  std::vector<std::vector<int>> after(count);
  std::vector<std::size_t> waiting(count);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int item = 0; item < count; ++item) {
    waiting[item] = before[item].size();
    for (const int earlier : before[item]) after[earlier].push_back(item);
    if (waiting[item] == 0) ready.push(item);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const int later : after[order.back()]) {
      if (--waiting[later] == 0) ready.push(later);
    }
  }
  expect(order.size() == before.size(), "every cycle passes through a memory");
  return order;
}

}  // namespace sampan
