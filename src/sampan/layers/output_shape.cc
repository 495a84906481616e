#include "sampan/layers/output_shape.h"

#include <exception>
#include <span>

#include "sampan/layers/layer.h"
#include "sampan/ops/core/graph_io.h"
#include "sampan/ops/scan/steps.h"

namespace sampan {
namespace {

// Lowers one layer on stand-ins for its inputs and parameters.
class SingleLayerLowering final : public Lowering {
 public:
  SingleLayerLowering(const std::vector<LayerSpec>& layers, int assumed_level) {
    graph_.set_place(graph_.add_layer(layers.back().title()), false);
    for (const LayerSpec& input : std::span(layers).first(layers.size() - 1)) {
      const auto level = static_cast<int>(input.attrs.integer("level", assumed_level));
      const int domain = input.attrs.flag("rowless") ? kGlobal : kBatch;
      const Var numbers = ops::given(graph_, {Kind::kDense, input.size, level, domain})
                              .with_dims(input.attrs.integers("dims"));
      auto& [spec, parts] = inputs_[input.name];
      spec = &input;
      if (input.attrs.flag("values")) (domain == kGlobal ? parts.rowless : parts.value) = numbers;
      if (input.attrs.flag("ids")) parts.ids = ops::given(graph_, {Kind::kIds, 1, level, kBatch});
    }
  }

  Graph& graph() override { return graph_; }
  Mode mode() const override { return Mode::kTest; }
  const LayerSpec& spec(const std::string& layer) const override {
    return *inputs_.at(layer).first;
  }
  const LayerOutput& output(const std::string& layer) const override {
    return inputs_.at(layer).second;
  }
  Var parameter(const std::string& /*name*/, Index size) override {
    return ops::given(graph_, {Kind::kDense, size});
  }
  int steps_of(Var x) override { return ops::add_steps(x); }

 private:
  Graph graph_;
  std::map<std::string, std::pair<const LayerSpec*, LayerOutput>> inputs_;
};

}  // namespace

OutputShape output_shape(const std::vector<LayerSpec>& layers) {
  std::exception_ptr first_error;
  // A config has no levels until its provider runs, so any that suits the layer will do.
  for (const int level : {1, 2, 0}) {
    try {
      SingleLayerLowering lowering(layers, level);
      Layer layer(lowering, layers.back());
      const Var y = apply_rule(layer);
      return {y.dims(), y.has_rows()};
    } catch (const ModelError&) {
      if (!first_error) first_error = std::current_exception();
    }
  }
  std::rethrow_exception(first_error);
}

}  // namespace sampan
