#include "sampan/layers/description.h"

#include <algorithm>

#include "sampan/base/buffer.h"
#include "sampan/base/error.h"

namespace sampan {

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
  Index product = 1;
  for (std::size_t i = 1; i < dims.size(); ++i) product = checked_product(product, dims[i]);
  return product;
}

}  // namespace sampan
