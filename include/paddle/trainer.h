#ifndef PADDLE_TRAINER_H
#define PADDLE_TRAINER_H

#include <stdint.h>

#include "arguments.h"
#include "config.h"
#include "error.h"
#include "gradient_machine.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An optimizer that changes a machine's parameters in place, and so those of all machines that
 * share them. One trainer serves one thread at a time. */
typedef void* paddle_trainer;

/* Trains `layer`; NULL means the first output. `cost` compares it with a label: "cross_entropy"
 * (probabilities with ids) or "square_error" (with a matrix). If `cost` is NULL, the layer must
 * itself be a cost. If both are NULL, a v1 config trains all its costs, as under `sampan train`.
 * Each setting is "name=value", such as "method=adam" or "learning_rate=0.01". */
PD_API paddle_error paddle_trainer_create(paddle_trainer* trainer, paddle_gradient_machine machine,
                                          const char* layer, const char* cost,
                                          const char* const* settings, uint64_t count);
PD_API paddle_error paddle_trainer_destroy(paddle_trainer trainer);

/* One update. `in` has a slot for each of the model's inputs and, if a `cost` was given, one more
 * for the label. `mean_cost`, unless NULL, receives the cost per sample before the update. */
PD_API paddle_error paddle_trainer_step(paddle_trainer trainer, paddle_arguments in,
                                        double* mean_cost);

/* Applies the decay that sparsely updated rows still owe. Call it after each pass over the data. */
PD_API paddle_error paddle_trainer_end_pass(paddle_trainer trainer);

#ifdef __cplusplus
}
#endif

#endif
