#ifndef PADDLE_MATRIX_H
#define PADDLE_MATRIX_H

#include <stdbool.h>
#include <stdint.h>

#include "config.h"
#include "error.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A dense row-major matrix, or one of compressed sparse rows. */
typedef void* paddle_matrix;

/* Constructors return NULL on failure. `use_gpu` must be false. A new matrix holds zeros. */
PD_API paddle_matrix paddle_matrix_create(uint64_t height, uint64_t width, bool use_gpu);
/* `nnz` is only a hint: paddle_matrix_sparse_copy_from decides the number of entries. */
PD_API paddle_matrix paddle_matrix_create_sparse(uint64_t height, uint64_t width, uint64_t nnz,
                                                 bool is_binary, bool use_gpu);
/* An empty handle, to receive an output. */
PD_API paddle_matrix paddle_matrix_create_none(void);
PD_API paddle_error paddle_matrix_destroy(paddle_matrix matrix);

/* Either pointer may be NULL. */
PD_API paddle_error paddle_matrix_get_shape(paddle_matrix matrix, uint64_t* height,
                                            uint64_t* width);

/* These copy one row, or all rows, into or out of a dense matrix. */
PD_API paddle_error paddle_matrix_set_row(paddle_matrix matrix, uint64_t row,
                                          const paddle_real* values);
PD_API paddle_error paddle_matrix_set_value(paddle_matrix matrix, const paddle_real* values);
PD_API paddle_error paddle_matrix_get_value(paddle_matrix matrix, paddle_real* values);

/* A writable pointer into a dense matrix, valid while a handle or a slot refers to it. Rows are
 * contiguous, so row 0 gives them all. */
PD_API paddle_error paddle_matrix_get_row(paddle_matrix matrix, uint64_t row, paddle_real** values);

/* Replaces the entries of a sparse matrix. Row r has those from rows[r] up to rows[r + 1], so
 * `row_count` is the height plus one. A binary matrix takes NULL and 0 for its values. */
PD_API paddle_error paddle_matrix_sparse_copy_from(paddle_matrix matrix, const int* rows,
                                                   uint64_t row_count, const int* columns,
                                                   uint64_t column_count, const float* values,
                                                   uint64_t value_count);

#ifdef __cplusplus
}
#endif

#endif
