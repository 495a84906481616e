#pragma once

#include <cstdint>
#include <optional>

#include "sampan/base/file.h"
#include "sampan/formats/model_file.h"

// The classic files: a parameter's values, and a merged model. Both readers compare every size with
// what the source still holds before they allocate, and throw FormatError.

namespace sampan {

// The first bytes of a value file.
struct ValueHeader {
  // Why it cannot give `size` values, or any if that is absent, to the parameter with this quoted
  // name: "the file" and then this make a sentence. Empty if it can.
  std::string problem(std::string_view quoted_name, std::optional<Index> size) const;

  std::uint32_t layout = 0;
  std::uint32_t value_bytes = sizeof(Real);
  std::uint64_t count = 0;
};

// Reads a value file, in either precision, from the source's position on.
Array<Real> read_value_file(ByteSource& source, const ParameterSpec& parameter);

// A description's length and text, and then a value file for each of its parameters.
ModelFile read_merged_model(ByteSource& source);

}  // namespace sampan
