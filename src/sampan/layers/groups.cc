// recurrent_group and beam_search: the layers of a step, lowered into a domain of their own.

#include <algorithm>

#include "sampan/layers/network_lowering.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/graph_io.h"
#include "sampan/ops/core/require.h"
#include "sampan/ops/core/shapes.h"
#include "sampan/ops/scan/beam_search.h"
#include "sampan/ops/scan/steps.h"

namespace sampan {
namespace {

class StepLowering {
 public:
  // `samples` is any value of the enclosing domain.
  StepLowering(NetworkLowering& lowering, const LayerSpec& group, Var samples, int domain)
      : lowering_(lowering),
        graph_(lowering.graph()),
        group_(group),
        searching_(group.type == "beam_search"),
        samples_(ops::samples_of(samples)),
        domain_(domain) {
    if (searching_) step_.token = given(Kind::kIds, 1, 0);
  }

  // In a group, the memories are then complete; in a search, they are the caller's to connect.
  ops::BeamStep run() && {
    for (const LayerSpec& spec : group_.step) {
      if (!lowering_.needed(spec.name)) continue;
      if (spec.type != "step_input" && spec.type != "memory") {
        lowering_.lower_layer(spec);
        continue;
      }
      lowering_.enter(spec);
      Layer layer(lowering_, spec);
      lowering_.define(spec, spec.type == "memory" ? memory(layer) : step_input(layer));
    }
    for (std::size_t i = 0; i < memory_layers_.size(); ++i) {
      close(*memory_layers_[i], step_.memories[i]);
    }
    lowering_.enter(group_);
    return std::move(step_);
  }

 private:
  const LayerOutput& outer(const std::string& name) const {
    return lowering_.output_in(lowering_.group_of(group_), name);
  }

  Var given(Kind kind, Index width, int level) const {
    return ops::given(
        graph_, {kind, width, level, domain_, level == 0 ? graph_.domain(domain_).plan : kNone});
  }

  LayerOutput step_input(const Layer& layer) const {
    const std::string& name = layer.attrs().string("outer");
    const bool is_static = searching_ || layer.attrs().flag("static");
    const bool reverse = group_.attrs.flag("reverse") && !lowering_.reads_forward(group_);
    return each_part(outer(name), [&](Var x) {
      if (!is_static && x.level() > 0) return ops::to_steps(x, domain_, reverse);
      if (x.level() == 2) {
        layer.fail("a StaticInput is a row or a sequence, but ", lowering_.spec(name).title(),
                   " gives ", level_name(2));
      }
      return ops::broadcast(x, domain_);
    });
  }

  // Nothing stands for zeros.
  Var first_value(Layer& layer) const {
    const Attributes& attrs = layer.attrs();
    if (attrs.has("boot_with_const_id")) {
      return ops::fill_ids(samples_, attrs.integer("boot_with_const_id"));
    }
    if (const Var bias = layer.bias(layer.size())) {
      return apply_activation(layer, ops::fill(samples_, layer.size(), 0) + bias,
                              attrs.string("boot_act", "linear"));
    }
    if (!attrs.has("boot_layer")) return {};
    const std::string& name = attrs.string("boot_layer");
    const LayerOutput& boot = outer(name);
    const Var x = boot.value ? ops::dense(boot.value) : boot.ids;
    if (!x || x.level() == 2) {
      layer.fail("its boot layer, ", lowering_.spec(name).title(),
                 ", must give a row or a sequence for each sample");
    }
    return x;
  }

  LayerOutput memory(Layer& layer) {
    LayerOutput parts;
    if (searching_ && layer.attrs().string("source") == token_layer(group_)) {
      parts.ids = step_.token;
      return parts;
    }
    Var boot = first_value(layer);
    const bool sequences = lowering_.sequence_memories().contains(layer.spec().name);
    if (!boot && (searching_ || sequences)) boot = ops::fill(samples_, layer.size(), 0);
    if (sequences && boot.level() == 0) boot = ops::as_sequences(boot);
    const Var value = searching_ ? given(boot.kind(), boot.width(), boot.level())
                                 : ops::memory(graph_, domain_, layer.size(), boot);
    memory_layers_.push_back(&layer.spec());
    step_.memories.push_back({value, {}, boot});
    (value.kind() == Kind::kIds ? parts.ids : parts.value) = value;
    return parts;
  }

  void close(const LayerSpec& spec, ops::BeamStep::Memory& memory) {
    lowering_.enter(spec);
    const Layer layer(lowering_, spec);
    const std::string& name = spec.attrs.string("source");
    const LayerOutput& parts = lowering_.output(name);
    const bool holds_ids = memory.value.kind() == Kind::kIds;
    Var source = holds_ids ? parts.ids : parts.value;
    if (!source) {
      layer.fail("its first value is ", holds_ids ? "an id" : "a vector", ", but ",
                 lowering_.spec(name).title(), " gives ",
                 holds_ids ? "vectors" : "ids. Start it with boot_with_const_id");
    }
    if (!holds_ids) source = ops::dense(source);
    if (const Index width = memory.value.width(); !holds_ids && width != kVaries) {
      source = ops::require_width(source, width);
    }
    if (source.level() == 2) {
      layer.fail("it holds a row or a sequence, but ", lowering_.spec(name).title(), " gives ",
                 level_name(2));
    }
    if (source.level() > memory.value.level()) lowering_.sequence_memories().insert(spec.name);
    memory.source = source.level() < memory.value.level() ? ops::as_sequences(source) : source;
    if (!searching_) ops::set_source(memory.value, memory.source);
  }

  NetworkLowering& lowering_;
  Graph& graph_;
  const LayerSpec& group_;
  bool searching_;
  Var samples_;
  int domain_;
  ops::BeamStep step_;
  std::vector<const LayerSpec*> memory_layers_;
};

ops::BeamSettings beam_settings(const Layer& layer) {
  const Attributes& attrs = layer.attrs();
  const Index beam_size = attrs.integer("beam_size");
  const ops::BeamSettings settings{attrs.integer("bos_id"),
                                   attrs.integer("eos_id"),
                                   beam_size,
                                   attrs.integer("max_length"),
                                   attrs.integer("num_results_per_sample", beam_size),
                                   attrs.real("length_penalty", 0)};
  if (std::min({settings.beam_size, settings.max_length, settings.results}) < 1) {
    layer.fail("beam_size, max_length and num_results_per_sample must be at least 1");
  }
  return settings;
}

}  // namespace

void lower_recurrent_group(NetworkLowering& lowering, const LayerSpec& group) {
  const Layer layer(lowering, group);
  for (const int input : layer.positions("in_link")) {
    const Var x = layer.any(input);
    if (x.level() == 0) continue;
    StepLowering(lowering, group, x, lowering.steps_of(x)).run();
    return;
  }
  layer.fail("at least one input that is not a StaticInput must be a sequence, but ",
             layer.input_spec(layer.position("in_link")).title(), " gives ", level_name(0));
}

void lower_beam_search(NetworkLowering& lowering, const LayerSpec& group) {
  const Layer layer(lowering, group);
  const ops::BeamSettings settings = beam_settings(layer);
  const Var samples = layer.any(0);
  lowering.count_search(1);
  ops::BeamStep step = StepLowering(lowering, group, samples, ops::add_search(samples)).run();
  lowering.count_search(-1);

  const LayerSpec& tokens = lowering.spec(token_layer(group));
  if (tokens.type != "max_id" || lowering.group_of(tokens) != &group) {
    layer.fail("the first output of its step must be a max_id");
  }
  lowering.enter(tokens);
  step.probabilities = Layer(lowering, tokens).dense();
  lowering.enter(group);

  std::vector<std::string> extras = group.attrs.strings("outputs");
  std::erase_if(extras, [&](const std::string& name) {
    return name == tokens.name || !lowering.needed(name);
  });
  for (const std::string& name : extras) {
    each_part(lowering.output_in(&group, name), [&](Var x) {
      if (x.level() == 2) layer.fail("its step cannot return ", level_name(2));
      return step.extras.emplace_back(x);
    });
  }
  const ops::BeamResults results = ops::beam_search(samples, step, settings);
  lowering.define_search_result(tokens.name,
                                {{results.log_probabilities, results.tokens, results.scores}});
  auto next = results.extras.begin();
  for (const std::string& name : extras) {
    lowering.define_search_result(
        name, each_part(lowering.output_in(&group, name), [&](Var) { return *next++; }));
  }
}

}  // namespace sampan
