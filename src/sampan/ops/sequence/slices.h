#pragma once

#include "sampan/graph/call.h"

// Ops that find positions in sequences, or cut sequences at them. Positions are ids or whole
// numbers, count from 0, and get no gradient.

namespace sampan::ops {

// A row for each innermost sequence: the positions of its `count` highest scores, then -1.
Var best_positions(Var scores, Index count);
// The sub-sequences that each sample's row lists before its first -1.
Var choose_parts(Var x, Var positions);
// Of each innermost sequence, the slices that its rows of starts and of ends give, both included.
// One of the two may be absent. Slices of a plain sequence become samples of their own.
Var slices(Var x, Var starts, Var ends);
// One slice of each sample.
Var sub_sequences(Var x, Var offsets, Var sizes);

// For ops that read positions.
// Checks that an input has one row for each innermost sequence, or each sample, of another.
void check_row_per_sequence(const Call& call, int input, int sequences);
void check_row_per_sample(const Call& call, int input, int samples);
// A number of the input, which must be whole and in [lowest, highest]. `what` names it.
Index read_position(const Call& call, int input, Index row, Index column, Index lowest,
                    Index highest, const char* what);

}  // namespace sampan::ops
