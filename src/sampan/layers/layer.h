#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "sampan/backend/elementwise.h"
#include "sampan/base/error.h"
#include "sampan/graph/graph.h"
#include "sampan/layers/description.h"
#include "sampan/layers/request.h"

namespace sampan {

// What a layer gives to those that read it.
struct LayerOutput : LayerParts<Var> {
  Var state;    // the cell of an lstm_step
  Var rowless;  // a parameter, a constant or a function of those, which only ops can read
};

// What all the layers of a network share while it is lowered.
class Lowering {
 public:
  virtual ~Lowering() = default;

  virtual Graph& graph() = 0;
  virtual Mode mode() const = 0;
  virtual const LayerSpec& spec(const std::string& layer) const = 0;
  virtual const LayerOutput& output(const std::string& layer) const = 0;
  // In its declared shape, which must hold `size` numbers.
  virtual Var parameter(const std::string& name, Index size) = 0;
  virtual bool is_frozen(const std::string& /*parameter*/) const { return false; }
  // A domain whose steps are the rows, or sub-sequences, of x.
  virtual int steps_of(Var x) = 0;

  // See Request::carries_state. A state has a row for each sample; the first may be absent.
  virtual bool carries_state() const { return false; }
  virtual Var first_state(const std::string& /*name*/, Index /*width*/) { return {}; }
  virtual void set_last_state(const std::string& /*name*/, Var /*state*/) {}
};

// One layer, or one term of a layer, as the rule that lowers it sees it. Whatever is asked for and
// does not fit is a ModelError that names the layer.
class Layer {
 public:
  Layer(Lowering& lowering, const LayerSpec& spec) : lowering_(lowering), spec_(spec) {}

  Lowering& lowering() const { return lowering_; }
  const LayerSpec& spec() const { return spec_; }
  const Attributes& attrs() const { return spec_.attrs; }
  Index size() const { return spec_.size; }
  template <class... Default>
  Real real(std::string_view name, Default... otherwise) const {
    return static_cast<Real>(attrs().real(name, otherwise...));
  }
  // An attribute that must be at least 1.
  Index count(std::string_view name) const;
  bool training() const { return lowering_.mode() == Mode::kTrain; }

  int input_count() const { return static_cast<int>(spec_.inputs.size()); }
  bool has(std::string_view role) const { return spec_.find_role(role) >= 0; }
  // The position of the first input with that role, and those of all that have it.
  int position(std::string_view role) const;
  std::vector<int> positions(std::string_view role) const;
  const LayerSpec& input_spec(int input) const;
  const LayerOutput& input_parts(int input) const;

  // An input's numbers, dense or sparse; or its ids if it has no numbers.
  Var any(int input = 0) const;
  // Its numbers, dense or sparse.
  Var rows(int input = 0) const;
  // Its numbers, made dense.
  Var dense(int input = 0) const;
  // The same, checked to be as wide as the input's layer reports.
  Var sized(int input) const;
  // The input with the role "weight", checked to be one number for each row.
  Var row_weight() const;
  Var ids(int input = 0) const;
  // any(), made dense unless it is ids; it must be a sequence of at least that level.
  Var sequence(int input = 0, int level = 1) const;
  Var any(std::string_view role) const { return any(position(role)); }
  Var dense(std::string_view role) const { return dense(position(role)); }
  Var ids(std::string_view role) const { return ids(position(role)); }

  bool has_weight(int index) const;
  Var weight(int index, Index rows, Index width) const;
  // One row, or nothing if the layer has no bias. A bias that the rule does not ask for is added
  // to its result.
  Var bias(Index width);
  bool bias_taken() const { return bias_taken_; }
  // Applies the layer's activation. If the rule does not, it is applied to its result.
  Var activate(Var x);
  bool activated() const { return activated_; }
  // An element-wise activation named by an attribute.
  Activation activation(std::string_view attribute, const char* otherwise) const;

  // Makes `values` a cost: times the `weight` input, if any. `coeff` scales only its gradient.
  Var cost(Var values) const;

  // Parts besides the rule's result.
  LayerOutput& extras() { return extras_; }

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    lowering_.graph().refuse(parts...);
  }

 private:
  Var shaped(const std::string& parameter, Index rows, Index width) const;

  Lowering& lowering_;
  const LayerSpec& spec_;
  LayerOutput extras_;
  bool bias_taken_ = false;
  bool activated_ = false;
};

// Gives a layer's numbers, before bias, activation and dropout; or its ids; or nothing.
using Rule = Var (*)(Layer&);
// By the type of the layer or term.
using Rules = std::map<std::string_view, Rule>;

// Applies the rule for the layer's type.
Var apply_rule(Layer& layer);
// Applies any activation of the description, softmax included.
Var apply_activation(const Layer& layer, Var x, const std::string& name);

}  // namespace sampan
