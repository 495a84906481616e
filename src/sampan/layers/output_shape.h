#pragma once

#include "sampan/graph/dims.h"
#include "sampan/layers/description.h"

namespace sampan {

struct OutputShape {
  Dims dims;
  bool has_rows = true;
};

// What the last of these layers gives, found by its own lowering rule. The others are its inputs,
// and have only these attributes: `dims`; `rowless`; `values` and `ids`, for what they may hold;
// and `level`, if that is known. Throws ModelError.
OutputShape output_shape(const std::vector<LayerSpec>& layers);

}  // namespace sampan
