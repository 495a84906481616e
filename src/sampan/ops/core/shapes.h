#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "sampan/graph/call.h"

// Constants, and changes of form that keep the numbers.

namespace sampan::ops {

// With the structure of `like`.
Var fill(Var like, Index width, Real number);
Var fill_ids(Var like, Index id);
Var zeros_like(Var x);
// A value of width 0 with one row for each sample of x.
Var samples_of(Var x);

// The numbers of x with the structure of `like`, which has as many rows in each sample.
Var with_layout(Var x, Var like);
// A level-0 value as sequences of one row.
Var as_sequences(Var x);
// Each sample's numbers, cut into a sequence of rows of `width`.
Var recut_sequences(Var x, Index width);
// All the numbers of a parameter, or of the batch, cut into rows of `width`; level 0.
Var recut(Var x, Index width);
// All the numbers of x in the shape that a function gives, which may have other samples. Input 1 of
// its call is the structure of the optional model.
using Shaper = std::function<Value(const Call&, Index width)>;
Var regroup(std::string_view name, Var x, Var model, const Type& result, Shaper shaper);
// Each row cut into several of `width`, for work that join_rows ends.
Var split_rows(Var x, Index width);
// The rows that were cut from those of `model`, joined again into rows of `width`. With kVaries
// they are as wide as the model's.
Var join_rows(Var x, Var model, Index width);
// Of the whole matrix, whose rows are counted if that is known; level 0.
Var transpose(Var x, Index rows = kVaries);
// The parameter that this matrix is the transpose of, if it was made so.
Var untransposed(Var matrix);

// The dense form of sparse rows or of a row set. A dense x is returned as it is.
Var dense(Var x);
Var one_hot(Var ids, Index count);

// The sum of gradients of one value; those of a parameter may be row sets.
Var total(const std::vector<Var>& terms);

}  // namespace sampan::ops
