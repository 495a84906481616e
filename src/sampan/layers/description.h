#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sampan/graph/attributes.h"

// The parsed form of a network description; docs/description.md defines the fields.

namespace sampan {

// A layer, a term of one, or an evaluator.
struct LayerSpec {
  std::string name;
  std::string type;
  Index size = 0;
  std::vector<std::string> inputs;
  std::vector<std::string> roles;
  std::vector<std::string> weights;  // empty strings where a position has none
  std::string bias;
  std::string act = "linear";
  double drop_rate = 0;
  double error_clipping = 0;
  std::string where;
  Attributes attrs;
  std::vector<LayerSpec> terms;
  std::vector<LayerSpec> step;

  // The name of its op in the registry, or nothing for a classic layer.
  std::string_view op() const {
    return type.starts_with("op.") ? std::string_view(type).substr(3) : std::string_view();
  }
  // The position of the first input with this role, or -1.
  int find_role(std::string_view role) const;
  // For messages: fc layer 'hidden' (train.py:12)
  std::string title() const;
};

struct ParameterSpec {
  std::string name;
  std::vector<Index> dims;
  double initial_mean = 0;
  double initial_std = 0.01;
  bool initial_uniform = false;  // on mean +- std
  bool is_static = false;
  double learning_rate = 1;
  // Each that is given, even as 0, replaces the optimizer's.
  std::optional<double> momentum;
  std::optional<double> decay_rate;
  std::optional<double> gradient_clipping_threshold;
  double decay_rate_l1 = 0;
  bool sparse_update = false;
  std::optional<double> sparsity_ratio;

  Index size() const;
  // The first of the dims, and the product of the others.
  Index rows() const;
  Index width() const;
};

struct Description {
  static constexpr int kMaxGroupDepth = 8;

  std::vector<LayerSpec> layers;
  std::vector<ParameterSpec> parameters;
  std::vector<LayerSpec> evaluators;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> objective;  // the costs that a v1 config trains, if not its first output

  // With those inside steps, which follow their group.
  std::vector<const LayerSpec*> all_layers() const;
  // By full name; null if there is none.
  const LayerSpec* find(std::string_view name) const;

  // Throws FormatError.
  static Description parse(std::string_view json);
};

// Checks what must hold before a description from a file is shown or fed: its names are distinct,
// and each that it refers to exists. Lowering checks the rest. Throws FormatError.
void check_model(const Description& description);

bool is_cost_type(std::string_view type);

}  // namespace sampan
