#pragma once

#include "sampan/bindings/python.h"

// After Python.h.
#include <vector>

#include "sampan/bindings/input_spec.h"

// Python data as values. All of it needs the GIL, and throws DataError for bad data.

namespace sampan::python {

// A value for each slot from a list of samples; slot i reads column columns[i].
std::vector<Value> convert_samples(const std::vector<InputSpec>& slots,
                                   const std::vector<Index>& columns, PyObject* samples);

// The value of a list that holds one cell for each sample.
Value convert_cells(const InputSpec& slot, PyObject* cells);

// The value of a whole column of arrays of native numbers. `offsets` has an array for each level,
// outermost first, and for sparse rows one more. `items` holds dense rows, ids or sparse indices,
// and `weights` the values of sparse float rows.
Value convert_column(const InputSpec& slot, const std::vector<PyObject*>& offsets, PyObject* items,
                     PyObject* weights);

}  // namespace sampan::python
