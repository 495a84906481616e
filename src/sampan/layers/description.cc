#include "sampan/layers/description.h"

#include <algorithm>

#include "sampan/base/buffer.h"
#include "sampan/base/error.h"
#include "sampan/graph/dims.h"

namespace sampan {
namespace {

void list_with_steps(const std::vector<LayerSpec>& layers, std::vector<const LayerSpec*>& list) {
  for (const LayerSpec& layer : layers) {
    list.push_back(&layer);
    list_with_steps(layer.step, list);
  }
}

}  // namespace

int LayerSpec::find_role(std::string_view role) const {
  const auto found = std::find(roles.begin(), roles.end(), role);
  return found == roles.end() ? -1 : static_cast<int>(found - roles.begin());
}

std::string LayerSpec::title() const {
  return text(type, name.empty() ? "" : text(" layer '", name, "'"),
              where.empty() ? "" : text(" (", where, ")"));
}

Index ParameterSpec::size() const { return checked_product(rows(), width()); }

Index ParameterSpec::rows() const { return dims.empty() ? 0 : dims[0]; }

Index ParameterSpec::width() const {
  return dims.empty() ? 1 : product_of({dims.begin() + 1, dims.end()});
}

std::vector<const LayerSpec*> Description::all_layers() const {
  std::vector<const LayerSpec*> list;
  list_with_steps(layers, list);
  return list;
}

const LayerSpec* Description::find(std::string_view name) const {
  for (const LayerSpec* layer : all_layers()) {
    if (layer->name == name) return layer;
  }
  return nullptr;
}

bool is_cost_type(std::string_view type) {
  return type.ends_with("_cost") || type == "crf" || type == "ctc" || type == "warp_ctc" ||
         type == "hsigmoid" || type == "nce" || type == "multibox_loss" ||
         type == "cross_entropy_over_beam";
}

}  // namespace sampan
