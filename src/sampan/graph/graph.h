#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sampan/graph/dims.h"
#include "sampan/graph/value.h"

namespace sampan {

class Graph;
class Op;

// A domain says what a value's samples are. In a group's domain they are slots: one step of one
// sample of the enclosing domain. So a step's value holds all steps at once, in time-major order.
constexpr int kGlobal = -1;  // no samples: parameters and their gradients
constexpr int kBatch = 0;

constexpr int kNone = -1;
// The width of a value whose width changes from batch to batch.
constexpr Index kVaries = -1;

// What is known of a value before the data comes.
struct Type {
  Kind kind = Kind::kDense;
  Index width = 0;
  int level = 0;
  int domain = kGlobal;
  // The earliest value known to have the same structure; kNone makes it the value itself.
  int layout = kNone;
};

// A value of a graph, or nothing.
struct Var {
  Graph* graph = nullptr;
  int id = kNone;
  // Rows are stored flat, so their axes belong to this handle and a reshape costs nothing.
  int dims_id = kNone;

  explicit operator bool() const { return id != kNone; }
  bool operator==(const Var& other) const { return id == other.id; }
  Type type() const;
  Kind kind() const { return type().kind; }
  Index width() const { return type().width; }
  int level() const { return type().level; }
  int domain() const { return type().domain; }
  bool has_rows() const { return domain() != kGlobal; }
  // The axes of a row, by default one. Without rows, those of the whole value.
  Dims dims() const;
  Var with_dims(Dims dims) const;
  // With the axes of `model`, if that is as wide.
  Var shaped_like(Var model) const;
  // Give this to an op that needs only the structure, so that the value itself can be dropped.
  Var layout() const;
};

// Types of results: with the rows of x; with one row for each of its samples; with a new structure.
Type rows_like(Var x, Index width, Kind kind = Kind::kDense);
Type per_sample(Var x, Index width, Kind kind = Kind::kDense);
Type restructured(Var x, int level, Index width, Kind kind = Kind::kDense);

struct Node {
  std::shared_ptr<const Op> op;  // null once removed
  std::vector<int> inputs;       // kNone where an optional one is absent
  std::vector<int> outputs;
  int layer = 0;
  bool backward = false;
};

struct Domain {
  int parent = kGlobal;
  int depth = 0;
  int plan = kNone;  // ids: for each slot, its sample in the parent
  // Not empty in a search, whose steps are found as it runs: the values that its driver sets.
  std::vector<int> given;
};

// Ops and the values between them. The only cycles are those through memories.
class Graph {
 public:
  Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  // New nodes belong to the current layer and phase.
  int add_layer(std::string title);
  void set_place(int layer, bool backward);

  std::vector<Var> add(std::unique_ptr<const Op> op, const std::vector<Var>& inputs,
                       const std::vector<Type>& outputs);
  std::vector<Var> add_shared(std::shared_ptr<const Op> op, const std::vector<Var>& inputs,
                              const std::vector<Type>& outputs);
  int add_domain(int parent);

  void set_input(int node, int position, int value);
  // Gives a node another op, inputs and outputs. The outputs exist already, and become its own.
  void rewrite(int node, std::shared_ptr<const Op> op, std::vector<int> inputs,
               std::vector<int> outputs);
  // Every reader of `old` reads `value` instead.
  void replace(int old, int value);
  void remove(int node);
  // Removes the node, and then its producers, for as long as nothing reads their outputs.
  void remove_unused(int node);
  // Removes every node that no delivered value needs.
  void prune();

  int node_count() const { return static_cast<int>(nodes_.size()); }
  int value_count() const { return static_cast<int>(values_.size()); }
  int domain_count() const { return static_cast<int>(domains_.size()); }
  const Node& node(int id) const { return nodes_[id]; }
  Domain& domain(int id) { return domains_[id]; }
  const Domain& domain(int id) const { return domains_[id]; }
  Var var(int value) { return {this, value}; }
  Type type(int value) const;
  int producer(int value) const { return values_[value].producer; }
  // A node appears once for each of its inputs that is this value.
  const std::vector<int>& readers(int value) const { return values_[value].readers; }

  const std::string& title(int layer) const { return titles_[layer]; }
  const std::string& current_title() const { return titles_[layer_]; }
  // Throws a ModelError that names the current layer.
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    throw ModelError(text(current_title(), ": ", parts...));
  }
  // Of the layer that made the value, before it entered or left any group.
  const std::string& source_title(int value) const;

  // The deepest domain among a node's inputs and outputs.
  int home(int node) const;
  // Whether `inner` is `outer` or lies inside it.
  bool within(int inner, int outer) const;
  // The nodes, each after its producers (a memory's source apart), otherwise oldest first.
  std::vector<int> sorted() const;

 private:
  friend Var;

  struct ValueEntry {
    Type type;
    int producer = kNone;
    int layer = 0;
    int replacement = kNone;
    std::vector<int> readers;
  };

  void link(int node);
  void unlink(int node);

  std::vector<Node> nodes_;
  std::vector<ValueEntry> values_;
  std::vector<Domain> domains_;
  std::vector<Dims> dims_;
  std::vector<std::string> titles_;
  int layer_ = 0;
  bool backward_ = false;
};

// Adds a node with one output to the graph of its inputs. Copies of rows keep their axes.
Var emit(std::unique_ptr<const Op> op, const std::vector<Var>& inputs, const Type& output);

// The numbers 0 .. count - 1, each after those that `before` lists for it, otherwise lowest first.
std::vector<int> topological_order(const std::vector<std::vector<int>>& before);

}  // namespace sampan
