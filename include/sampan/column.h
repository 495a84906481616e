#pragma once

#include <paddle/arguments.h>

#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "error.h"

namespace sampan {
inline namespace v1 {

// One input or output for a whole batch: packed rows, never padded.
struct Column {
  // Dense rows have `width` values each. Ids have a width of 0.
  std::size_t width = 0;
  std::vector<paddle_real> values;
  std::vector<int> ids;
  // Only for sparse rows: row r has the entries from entry_starts[r] up to entry_starts[r + 1] of
  // `ids`, which are then columns, and of `values`. No values means ones.
  std::vector<int> entry_starts;
  // Only for sequences: the first row of each, and at the end the number of rows.
  std::vector<int> starts;
  // Only for nested sequences: the same for the sub-sequences.
  std::vector<int> sub_starts;
  // Only for images of another size than the model recorded.
  std::size_t frame_height = 0;
  std::size_t frame_width = 0;

  static Column dense(std::size_t width, std::vector<paddle_real> values) {
    Column column;
    column.width = width;
    column.values = std::move(values);
    return column;
  }

  static Column sparse(std::size_t width, std::vector<int> entry_starts, std::vector<int> columns,
                       std::vector<paddle_real> values = {}) {
    Column column = dense(width, std::move(values));
    column.entry_starts = std::move(entry_starts);
    column.ids = std::move(columns);
    return column;
  }

  static Column of_ids(std::vector<int> ids) {
    Column column;
    column.ids = std::move(ids);
    return column;
  }

  static Column of_id_sequences(const std::vector<std::vector<int>>& sequences) {
    Column column;
    column.starts.push_back(0);
    for (const std::vector<int>& sequence : sequences) {
      column.ids.insert(column.ids.end(), sequence.begin(), sequence.end());
      column.starts.push_back(static_cast<int>(column.ids.size()));
    }
    return column;
  }
};

// By the names of the data layers. Columns that are not needed may be left out, or be there.
using Batch = std::map<std::string, Column>;

}  // namespace v1

// Not part of the API.
namespace over_c {

inline Handle new_arguments() {
  return own(paddle_arguments_create_none(), paddle_arguments_destroy);
}

// The library only reads the items, and the handle lives no longer than the call that they are for.
inline Handle borrowed(const std::vector<int>& items) {
  return own(paddle_ivector_create(const_cast<int*>(items.data()), items.size(), false, false),
             paddle_ivector_destroy);
}

inline Handle matrix_of(const std::string& name, const Column& column) {
  if (!column.entry_starts.empty()) {
    const std::vector<float> values(column.values.begin(), column.values.end());
    Handle matrix = own(paddle_matrix_create_sparse(column.entry_starts.size() - 1, column.width,
                                                    column.ids.size(), values.empty(), false),
                        paddle_matrix_destroy);
    check(paddle_matrix_sparse_copy_from(matrix.get(), column.entry_starts.data(),
                                         column.entry_starts.size(), column.ids.data(),
                                         column.ids.size(), values.data(), values.size()));
    return matrix;
  }
  if (column.width == 0 || column.values.size() % column.width != 0) {
    throw Error(kPD_OUT_OF_RANGE,
                "column '" + name + "' has " + std::to_string(column.values.size()) +
                    " values, which are no whole rows of width " + std::to_string(column.width));
  }
  Handle matrix =
      own(paddle_matrix_create(column.values.size() / column.width, column.width, false),
          paddle_matrix_destroy);
  check(paddle_matrix_set_value(matrix.get(), column.values.data()));
  return matrix;
}

inline void write_slot(void* arguments, std::size_t slot, const std::string& name,
                       const Column& column) {
  if (column.width > 0 || !column.values.empty()) {
    check(paddle_arguments_set_value(arguments, slot, matrix_of(name, column).get()));
  } else {
    check(paddle_arguments_set_ids(arguments, slot, borrowed(column.ids).get()));
  }
  if (!column.starts.empty()) {
    check(
        paddle_arguments_set_sequence_start_pos(arguments, slot, 0, borrowed(column.starts).get()));
  }
  if (!column.sub_starts.empty()) {
    check(paddle_arguments_set_sequence_start_pos(arguments, slot, 1,
                                                  borrowed(column.sub_starts).get()));
  }
  check(paddle_arguments_set_frame_shape(arguments, slot, column.frame_height, column.frame_width));
}

inline Handle arguments_of(const std::vector<std::string>& names, const Batch& batch) {
  Handle arguments = new_arguments();
  check(paddle_arguments_resize(arguments.get(), names.size()));
  for (std::size_t slot = 0; slot < names.size(); ++slot) {
    const auto found = batch.find(names[slot]);
    if (found != batch.end()) write_slot(arguments.get(), slot, found->first, found->second);
  }
  return arguments;
}

// No items if the handle is empty.
inline std::vector<int> items_of(const Handle& vector) {
  int* items = nullptr;
  uint64_t size = 0;
  if (paddle_ivector_get_size(vector.get(), &size) == kPD_NULLPTR) return {};
  check(paddle_ivector_get(vector.get(), &items));
  return std::vector<int>(items, items + size);
}

// `get_matrix` chooses between the slot's value and its scores.
inline Column read_slot(void* arguments, std::size_t slot,
                        paddle_error (*get_matrix)(void*, uint64_t, void*)) {
  Column column;
  const Handle matrix = own(paddle_matrix_create_none(), paddle_matrix_destroy);
  check(get_matrix(arguments, slot, matrix.get()));
  uint64_t height = 0;
  uint64_t width = 0;
  if (paddle_matrix_get_shape(matrix.get(), &height, &width) != kPD_NULLPTR) {
    column = Column::dense(width, std::vector<paddle_real>(height * width));
    check(paddle_matrix_get_value(matrix.get(), column.values.data()));
  }
  const Handle vector = own(paddle_ivector_create_none(), paddle_ivector_destroy);
  check(paddle_arguments_get_ids(arguments, slot, vector.get()));
  column.ids = items_of(vector);
  check(paddle_arguments_get_sequence_start_pos(arguments, slot, 0, vector.get()));
  column.starts = items_of(vector);
  check(paddle_arguments_get_sequence_start_pos(arguments, slot, 1, vector.get()));
  column.sub_starts = items_of(vector);
  return column;
}

}  // namespace over_c
}  // namespace sampan
