#ifndef PADDLE_ARGUMENTS_H
#define PADDLE_ARGUMENTS_H

#include <stdint.h>

#include "config.h"
#include "error.h"
#include "matrix.h"
#include "vector.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A list of slots, one for each input or output. A slot holds a matrix or ids, with the steps of
 * sequences end to end, and their offsets.
 *
 * Setters and getters share and never copy. A getter makes an existing handle refer to what the
 * slot holds, and leaves it empty if the slot holds no such thing. */
typedef void* paddle_arguments;

/* A list of no slots; NULL on failure. */
PD_API paddle_arguments paddle_arguments_create_none(void);
PD_API paddle_error paddle_arguments_destroy(paddle_arguments arguments);

PD_API paddle_error paddle_arguments_get_size(paddle_arguments arguments, uint64_t* size);
/* Keeps the first slots, and adds empty ones. At most 1,048,576. */
PD_API paddle_error paddle_arguments_resize(paddle_arguments arguments, uint64_t size);

PD_API paddle_error paddle_arguments_set_value(paddle_arguments arguments, uint64_t slot,
                                               paddle_matrix matrix);
PD_API paddle_error paddle_arguments_get_value(paddle_arguments arguments, uint64_t slot,
                                               paddle_matrix matrix);

PD_API paddle_error paddle_arguments_set_ids(paddle_arguments arguments, uint64_t slot,
                                             paddle_ivector ids);
PD_API paddle_error paddle_arguments_get_ids(paddle_arguments arguments, uint64_t slot,
                                             paddle_ivector ids);

/* The scores of an output's ids. For a beam search: a row for each sample with the log probability
 * of each result, best first, and minus infinity where fewer results were found. */
PD_API paddle_error paddle_arguments_get_prob(paddle_arguments arguments, uint64_t slot,
                                              paddle_matrix matrix);

/* The size of this batch's images; 0 by 0 goes back to that of the model. */
PD_API paddle_error paddle_arguments_set_frame_shape(paddle_arguments arguments, uint64_t slot,
                                                     uint64_t height, uint64_t width);

/* Level 0 holds the first row of each sequence, and level 1 that of each sub-sequence. Both end
 * with the number of rows. */
PD_API paddle_error paddle_arguments_set_sequence_start_pos(paddle_arguments arguments,
                                                            uint64_t slot, uint32_t level,
                                                            paddle_ivector starts);
PD_API paddle_error paddle_arguments_get_sequence_start_pos(paddle_arguments arguments,
                                                            uint64_t slot, uint32_t level,
                                                            paddle_ivector starts);

#ifdef __cplusplus
}
#endif

#endif
