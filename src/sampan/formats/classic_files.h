#pragma once

#include "sampan/base/file.h"
#include "sampan/formats/model_file.h"

// The classic files: a parameter's values, and a merged model. Both readers compare every size with
// what the source still holds before they allocate, and throw FormatError.

namespace sampan {

// Reads a value file, in either precision, from the source's position on.
Array<Real> read_value_file(ByteSource& source, const ParameterSpec& parameter);

// A description's length and text, and then a value file for each of its parameters.
ModelFile read_merged_model(ByteSource& source);

}  // namespace sampan
