#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "sampan/base/types.h"

namespace sampan {

struct TensorEntry {
  std::string name;
  std::string type;  // as safetensors names it, such as F32
  std::vector<Index> shape;
  std::vector<Index> offsets;  // of its first byte and its end, from the end of the header
};

// The JSON at the start of a safetensors file.
struct TensorHeader {
  static constexpr std::size_t kMaxBytes = 100'000'000;  // as in the safetensors package
  static constexpr std::size_t kMaxDims = 32;
  static constexpr std::string_view kMetadataKey = "__metadata__";

  std::map<std::string, std::string, std::less<>> metadata;
  std::vector<TensorEntry> tensors;

  // Checks the JSON's form, not what it says. Throws FormatError.
  static TensorHeader parse(std::string_view json);
  // Without spaces; the metadata comes first, in the order of its keys.
  std::string json() const;
};

}  // namespace sampan
