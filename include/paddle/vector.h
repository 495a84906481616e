#ifndef PADDLE_VECTOR_H
#define PADDLE_VECTOR_H

#include <stdbool.h>
#include <stdint.h>

#include "config.h"
#include "error.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A vector of ids or of offsets. */
typedef void* paddle_ivector;

/* Without `copy` it borrows the array, which must then outlive every handle and slot that refers to
 * the vector. `use_gpu` must be false. Returns NULL on failure. */
PD_API paddle_ivector paddle_ivector_create(int* array, uint64_t size, bool copy, bool use_gpu);
/* An empty handle, to receive an output. */
PD_API paddle_ivector paddle_ivector_create_none(void);
PD_API paddle_error paddle_ivector_destroy(paddle_ivector vector);

/* A writable pointer to the items, valid until the vector is resized or no longer referred to. */
PD_API paddle_error paddle_ivector_get(paddle_ivector vector, int** items);
PD_API paddle_error paddle_ivector_get_size(paddle_ivector vector, uint64_t* size);
/* Keeps the first items, and adds zeros. A vector that grows gets storage of its own. */
PD_API paddle_error paddle_ivector_resize(paddle_ivector vector, uint64_t size);

#ifdef __cplusplus
}
#endif

#endif
