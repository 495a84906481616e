#ifndef PADDLE_GRADIENT_MACHINE_H
#define PADDLE_GRADIENT_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

#include "arguments.h"
#include "config.h"
#include "error.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A network with its parameters. One machine serves one thread at a time; give each thread its own
 * with paddle_gradient_machine_create_shared_param. No constructor keeps the buffer it is given. */
typedef void* paddle_gradient_machine;

/* From a description. It has no values until they are loaded or randomized. */
PD_API paddle_error paddle_gradient_machine_create_for_inference(paddle_gradient_machine* machine,
                                                                 const void* description, int size);

/* From the bytes of a Model file or of a merged model. */
PD_API paddle_error paddle_gradient_machine_create_for_inference_with_parameters(
    paddle_gradient_machine* machine, const void* model, uint64_t size);

/* From the path of a Model file or of a merged model. */
PD_API paddle_error paddle_gradient_machine_create_from_file(paddle_gradient_machine* machine,
                                                             const char* path);

/* Another machine on the same parameters, which must include those of `description`. NULL stands
 * for the origin's own description. Any thread may call this while the origin runs. */
PD_API paddle_error paddle_gradient_machine_create_shared_param(paddle_gradient_machine origin,
                                                                const void* description, int size,
                                                                paddle_gradient_machine* copy);

/* Another machine with the origin's present values, in which the weights of matrix products are
 * "float32", "bfloat16" or "int8". A Model file that was saved in a precision loads in it. */
PD_API paddle_error paddle_gradient_machine_create_with_precision(paddle_gradient_machine origin,
                                                                  const char* precision,
                                                                  paddle_gradient_machine* copy);

PD_API paddle_error paddle_gradient_machine_destroy(paddle_gradient_machine machine);

/* Reads a folder that has a value file for each parameter. */
PD_API paddle_error paddle_gradient_machine_load_parameter_from_disk(
    paddle_gradient_machine machine, const char* folder);

/* Draws new initial values, for trials. */
PD_API paddle_error paddle_gradient_machine_randomize_param(paddle_gradient_machine machine);

/* Writes a Model file with the current values, atomically. */
PD_API paddle_error paddle_gradient_machine_save(paddle_gradient_machine machine, const char* path);

/* `in` has a slot for each input, in the model's order. `out` becomes a slot for each output, whose
 * data no later run changes. `is_train` makes dropout and batch norm act as in training; no
 * parameter changes either way. */
PD_API paddle_error paddle_gradient_machine_forward(paddle_gradient_machine machine,
                                                    paddle_arguments in, paddle_arguments out,
                                                    bool is_train);

/* The same in test mode, for the named layers instead of the outputs. The slots of inputs that they
 * do not need may be empty. */
PD_API paddle_error paddle_gradient_machine_forward_layers(paddle_gradient_machine machine,
                                                           paddle_arguments in,
                                                           const char* const* layers,
                                                           uint64_t count, paddle_arguments out);

/* Appends a slot with that layer's output for the latest batch. */
PD_API paddle_error paddle_gradient_machine_get_layer_output(paddle_gradient_machine machine,
                                                             const char* layer,
                                                             paddle_arguments out);

/* The names of the inputs, or of the outputs, in order. They live as long as the machine. */
PD_API paddle_error paddle_gradient_machine_get_input_names(paddle_gradient_machine machine,
                                                            const char* const** names,
                                                            uint64_t* count);
PD_API paddle_error paddle_gradient_machine_get_output_names(paddle_gradient_machine machine,
                                                             const char* const** names,
                                                             uint64_t* count);

/* A Model file's metadata as JSON, or "null". It lives as long as the machine. */
PD_API paddle_error paddle_gradient_machine_get_metadata(paddle_gradient_machine machine,
                                                         const char** json);

#ifdef __cplusplus
}
#endif

#endif
