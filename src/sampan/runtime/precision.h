#pragma once

#include <memory>

#include "sampan/layers/lower.h"
#include "sampan/runtime/parameters.h"

namespace sampan {

// The matrices in a parameter, if only matmuls read it and they agree on them. Otherwise none.
WeightBlocks matmul_blocks(const Graph& graph, const Lowered::Parameter& parameter);

// A snapshot in which the weights of the description's matmuls have that precision. Tables,
// filters, single columns and weights that other ops read too stay whole, and so in int8 do
// matrices of more than kLongestInt8Sum rows. Throws ModelError if a data layer declares no type.
std::shared_ptr<ParameterSet> with_precision(const Description& description,
                                             const ParameterSet& parameters, Precision precision);

// The lowest precision among the parameters.
Precision precision_of(const ParameterSet& parameters);

}  // namespace sampan
