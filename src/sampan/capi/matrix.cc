#include "paddle/matrix.h"

#include <algorithm>
#include <type_traits>

#include "sampan/capi/argument.h"

namespace sampan::capi {
namespace {

static_assert(std::is_same_v<paddle_real, Real>);

std::shared_ptr<Matrix> shaped(Matrix::Storage storage, uint64_t height, uint64_t width) {
  return std::make_shared<Matrix>(
      Matrix{storage, checked_size(height, "the height"), checked_size(width, "the width")});
}

const Array<Real>& dense_reals(void* handle) {
  const Matrix& matrix = *target_of<MatrixReference>(handle);
  if (matrix.storage != Matrix::Storage::kDense) {
    fail(kPD_NOT_SUPPORTED, "the matrix is sparse, but must be dense");
  }
  return matrix.reals;
}

Array<Real> dense_row(void* handle, uint64_t number) {
  const Array<Real>& reals = dense_reals(handle);
  const Matrix& matrix = *target_of<MatrixReference>(handle);
  const Index row = checked_size(number, "the row");
  if (row >= matrix.height) {
    fail(kPD_OUT_OF_RANGE, "there is no row ", row, " in a matrix of ", matrix.height, " rows");
  }
  return reals.slice({row * matrix.width, (row + 1) * matrix.width});
}

void fill(const Array<Real>& target, const Real* values) {
  std::copy_n(required(values, target.size(), "values"), target.size(), target.data());
}

template <class To, class From>
Array<To> widened(std::span<const From> items) {
  const Array<To> result(std::ssize(items));
  std::copy(items.begin(), items.end(), result.data());
  return result;
}

template <class T>
std::span<const T> given(const T* items, uint64_t count, const char* what) {
  return {required(items, checked_size(count, what), what), count};
}

void set_entries(Matrix& matrix, std::span<const int> rows, std::span<const int> columns,
                 std::span<const float> values) {
  const bool binary = matrix.storage == Matrix::Storage::kSparseBinary;
  if (std::ssize(rows) != matrix.height + 1) {
    fail(kPD_OUT_OF_RANGE, "a matrix of ", matrix.height, " rows needs ", matrix.height + 1,
         " row offsets, but got ", rows.size());
  }
  if (values.size() != (binary ? 0 : columns.size())) {
    fail(kPD_OUT_OF_RANGE, "a ", binary ? "binary" : "real", " matrix of ", columns.size(),
         " entries needs ", binary ? 0 : columns.size(), " values, but got ", values.size());
  }
  check_offsets(rows, std::ssize(columns), "the row offsets");
  for (const int column : columns) {
    if (column < 0 || column >= matrix.width) {
      fail(kPD_OUT_OF_RANGE, "there is no column ", column, " in a matrix of width ", matrix.width);
    }
  }
  matrix = {matrix.storage,
            matrix.height,
            matrix.width,
            binary ? Array<Real>::filled(std::ssize(columns), 1) : widened<Real>(values),
            widened<Index>(rows),
            widened<Index>(columns)};
}

}  // namespace

void check_offsets(std::span<const int> offsets, Index total, const std::string& what) {
  if (offsets.empty()) throw DataError(text(what, " are empty, but must run from 0 to ", total));
  if (offsets.front() != 0 || offsets.back() != total) {
    throw DataError(text(what, " run from ", offsets.front(), " to ", offsets.back(),
                         ", but must run from 0 to ", total));
  }
  if (const auto fall = std::is_sorted_until(offsets.begin(), offsets.end());
      fall != offsets.end()) {
    throw DataError(text(what, " fall from ", fall[-1], " to ", *fall, ", but must never fall"));
  }
}

}  // namespace sampan::capi

using namespace sampan;
using namespace sampan::capi;

paddle_matrix paddle_matrix_create(uint64_t height, uint64_t width, bool use_gpu) {
  return created([&] {
    refuse_gpu(use_gpu);
    const auto matrix = shaped(capi::Matrix::Storage::kDense, height, width);
    matrix->reals = Array<Real>::filled(checked_product(matrix->height, matrix->width), 0);
    return wrap(MatrixReference{matrix});
  });
}

paddle_matrix paddle_matrix_create_sparse(uint64_t height, uint64_t width, uint64_t /*nnz*/,
                                          bool is_binary, bool use_gpu) {
  return created([&] {
    refuse_gpu(use_gpu);
    const auto matrix = shaped(
        is_binary ? capi::Matrix::Storage::kSparseBinary : capi::Matrix::Storage::kSparseReal,
        height, width);
    matrix->entry_starts = Array<Index>::filled(matrix->height + 1, 0);
    matrix->columns = Array<Index>(0);
    matrix->reals = Array<Real>(0);
    return wrap(MatrixReference{matrix});
  });
}

paddle_matrix paddle_matrix_create_none() {
  return created([] { return wrap(MatrixReference{}); });
}

paddle_error paddle_matrix_destroy(paddle_matrix matrix) {
  return guarded([&] { destroy<MatrixReference>(matrix); });
}

paddle_error paddle_matrix_get_shape(paddle_matrix matrix, uint64_t* height, uint64_t* width) {
  return guarded([&] {
    const capi::Matrix& found = *target_of<MatrixReference>(matrix);
    if (height != nullptr) *height = found.height;
    if (width != nullptr) *width = found.width;
  });
}

paddle_error paddle_matrix_set_row(paddle_matrix matrix, uint64_t row, const paddle_real* values) {
  return guarded([&] { fill(dense_row(matrix, row), values); });
}

paddle_error paddle_matrix_set_value(paddle_matrix matrix, const paddle_real* values) {
  return guarded([&] { fill(dense_reals(matrix), values); });
}

paddle_error paddle_matrix_get_value(paddle_matrix matrix, paddle_real* values) {
  return guarded([&] {
    const Array<Real>& reals = dense_reals(matrix);
    std::copy(reals.begin(), reals.end(), required(values, reals.size(), "values"));
  });
}

paddle_error paddle_matrix_get_row(paddle_matrix matrix, uint64_t row, paddle_real** values) {
  return guarded([&] { *required(values, "values") = dense_row(matrix, row).data(); });
}

paddle_error paddle_matrix_sparse_copy_from(paddle_matrix matrix, const int* rows,
                                            uint64_t row_count, const int* columns,
                                            uint64_t column_count, const float* values,
                                            uint64_t value_count) {
  return guarded([&] {
    capi::Matrix& found = *target_of<MatrixReference>(matrix);
    if (found.storage == capi::Matrix::Storage::kDense) {
      fail(kPD_NOT_SUPPORTED, "the matrix is dense, but must be sparse");
    }
    set_entries(found, given(rows, row_count, "rows"), given(columns, column_count, "columns"),
                given(values, value_count, "values"));
  });
}
