#pragma once

#include <string>
#include <vector>

#include "sampan/base/error.h"
#include "sampan/layers/description.h"

namespace sampan::test {

using Names = std::vector<std::string>;

// Writes a description as JSON. A layer is as wide as kWidth unless it says otherwise, and each
// method returns the name that it was given.
class Sketch {
 public:
  static constexpr Index kWidth = 3;

  // `fields` and `attrs` are JSON members.
  std::string add(const std::string& name, const std::string& type, const Names& inputs,
                  const std::string& attrs = "", const std::string& fields = "",
                  Index size = kWidth) {
    scopes_.back().push_back(text(R"({"name":")", name, R"(","type":")", type, R"(","size":)", size,
                                  R"(,"inputs":)", quoted(inputs), R"(,"attrs":{)", attrs, "}",
                                  fields.empty() ? "" : ",", fields, "}"));
    return name;
  }

  std::string parameter(const std::string& name, Index rows, Index width) {
    parameters_.push_back(
        text(R"({"name":")", name, R"(","initial_std":0.5,"dims":[)", rows, ",", width, "]}"));
    return name;
  }

  std::string fc(const std::string& name, const Names& inputs, const char* act = "tanh",
                 Index size = kWidth) {
    Names weights;
    for (const std::string& input : inputs) {
      weights.push_back(parameter(text(name, "/", input), kWidth, size));
    }
    return add(name, "fc", inputs, "",
               text(R"("act":")", act, R"(","weights":)", quoted(weights), R"(,"bias":")",
                    parameter(name + "/bias", 1, size), "\""),
               size);
  }

  std::string embedding(const std::string& name, const std::string& ids) {
    return add(name, "embedding", {ids}, "",
               R"("weights":)" + quoted({parameter(name + "/table", kWidth, kWidth)}));
  }

  std::string gru(const std::string& name, const std::string& x, bool reverse = false) {
    return add(name, "grumemory", {fc(name + "/in", {x}, "linear", 3 * kWidth)},
               reverse ? R"("reverse":true)" : "",
               text(R"("weights":)", quoted({parameter(name + "/w", kWidth, 3 * kWidth)}),
                    R"(,"bias":")", parameter(name + "/bias", 1, 3 * kWidth), "\""));
  }

  std::string lstm(const std::string& name, const std::string& x) {
    return add(name, "lstmemory", {fc(name + "/in", {x}, "linear", 4 * kWidth)}, "",
               text(R"("weights":)", quoted({parameter(name + "/w", kWidth, 4 * kWidth)}),
                    R"(,"bias":")", parameter(name + "/bias", 1, 7 * kWidth), "\""));
  }

  std::string attention(const std::string& name, const std::string& source,
                        const std::string& query) {
    add(name + "/spread", "expand", {query, source}, "", R"("roles":["input","expand_as"])");
    add(name + "/both", "addto", {name + "/spread", fc(name + "/keys", {source}, "linear")}, "",
        R"("act":"tanh")");
    fc(name + "/weights", {name + "/both"}, "sequence_softmax", 1);
    add(name + "/scaled", "scaling", {name + "/weights", source}, "",
        R"("roles":["weight","input"])");
    return add(name, "pooling", {name + "/scaled"}, R"("pooling_type":"sum")");
  }

  std::string self_attention(const std::string& name, const std::string& x) {
    Names weights;
    for (int i = 0; i < 4; ++i) weights.push_back(parameter(text(name, "/", i), kWidth, kWidth));
    return add(name, "self_attention", {x}, R"("num_heads":1)", R"("weights":)" + quoted(weights));
  }

  std::string layer_norm(const std::string& name, const std::string& x) {
    return add(name, "layer_norm", {x}, "",
               R"("weights":)" + quoted({parameter(name + "/gain", 1, kWidth)}));
  }

  std::string cost(const std::string& x) {
    return add("cost", "sum_cost", {fc("squares", {x}, "square")}, "", "", 1);
  }

  // The layers from here to end_step are those of a step.
  void begin_step() { scopes_.emplace_back(); }

  std::string step_input(const std::string& name, const std::string& outer, bool is_static) {
    return add(name, "step_input", {},
               text(R"("outer":")", outer, R"(","static":)", is_static ? "true" : "false"));
  }

  std::string memory(const std::string& source, const std::string& boot = "") {
    return add(source + "/before", "memory", {},
               text(R"("source":")", source, "\"",
                    boot.empty() ? "" : text(R"(,"boot_layer":")", boot, "\"")));
  }

  // Output `x` of the step is `x/all` outside. `input` is the sequence that a group steps through,
  // or what tells a search its samples.
  void end_step(const std::string& name, const std::string& type, const std::string& input,
                const Names& outputs, const std::string& attrs) {
    const std::string step = joined(scopes_.back());
    scopes_.pop_back();
    add(name, type, {input}, text(attrs, R"(,"outputs":)", quoted(outputs)),
        text(R"("roles":[")", type == "beam_search" ? "static" : "in_link", R"("],"step":)", step));
    for (const std::string& output : outputs) {
      add(output + "/all", "group_output", {name}, text(R"("output":")", output, "\""));
    }
  }

  std::string end_group(const std::string& input, const std::string& output, bool reverse = false) {
    end_step(output + "/group", "recurrent_group", input, {output},
             reverse ? R"("reverse":true)" : R"("reverse":false)");
    return output + "/all";
  }

  Description description() const {
    return Description::parse(text(R"({"layers":)", joined(scopes_.front()), R"(,"parameters":)",
                                   joined(parameters_), "}"));
  }

 private:
  static std::string joined(const Names& items, const char* quote = "") {
    std::string list;
    for (const std::string& item : items) list += text(list.empty() ? "" : ",", quote, item, quote);
    return text("[", list, "]");
  }

  static std::string quoted(const Names& names) { return joined(names, "\""); }

  std::vector<Names> scopes_{1};
  Names parameters_;
};

}  // namespace sampan::test
