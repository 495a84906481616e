/* What the examples share: checking, loading and printing. */
#ifndef EXAMPLES_COMMON_H
#define EXAMPLES_COMMON_H

#include <paddle/capi.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(paddle_error code) {
  if (code == kPD_NO_ERROR) return;
  fprintf(stderr, "%s\n", paddle_error_message());
  exit(1);
}

static inline const char* argument(int argc, char** argv, int position, const char* usage) {
  if (position < argc) return argv[position];
  fprintf(stderr, "usage: %s %s\n", argv[0], usage);
  exit(2);
}

/* Loads the Model file or merged model that the first argument names. */
static inline paddle_gradient_machine load_model(int argc, char** argv) {
  paddle_gradient_machine machine;
  check(paddle_gradient_machine_create_from_file(&machine, argument(argc, argv, 1, "MODEL")));
  return machine;
}

static inline paddle_arguments one_slot(void) {
  paddle_arguments arguments = paddle_arguments_create_none();
  check(paddle_arguments_resize(arguments, 1));
  return arguments;
}

/* The slot keeps the data alive, so the handles can go at once. */
static inline paddle_arguments dense_input(uint64_t height, uint64_t width,
                                           const paddle_real* values) {
  paddle_arguments in = one_slot();
  paddle_matrix matrix = paddle_matrix_create(height, width, false);
  check(paddle_matrix_set_value(matrix, values));
  check(paddle_arguments_set_value(in, 0, matrix));
  check(paddle_matrix_destroy(matrix));
  return in;
}

static inline paddle_arguments id_input(int* ids, uint64_t count) {
  paddle_arguments in = one_slot();
  paddle_ivector vector = paddle_ivector_create(ids, count, true, false);
  check(paddle_arguments_set_ids(in, 0, vector));
  check(paddle_ivector_destroy(vector));
  return in;
}

static inline void set_offsets(paddle_arguments in, uint32_t level, int* offsets, uint64_t count) {
  paddle_ivector vector = paddle_ivector_create(offsets, count, true, false);
  check(paddle_arguments_set_sequence_start_pos(in, 0, level, vector));
  check(paddle_ivector_destroy(vector));
}

/* Prints the matrix of the first slot, a row on each line. */
static inline void print_value(paddle_arguments out) {
  paddle_matrix matrix = paddle_matrix_create_none();
  uint64_t height, width;
  check(paddle_arguments_get_value(out, 0, matrix));
  check(paddle_matrix_get_shape(matrix, &height, &width));
  for (uint64_t r = 0; r < height; ++r) {
    paddle_real* row;
    check(paddle_matrix_get_row(matrix, r, &row));
    for (uint64_t c = 0; c < width; ++c) printf("%.6f%c", row[c], c + 1 < width ? ' ' : '\n');
  }
  check(paddle_matrix_destroy(matrix));
}

/* Runs a batch and destroys it. The caller destroys the result. */
static inline paddle_arguments run(paddle_gradient_machine machine, paddle_arguments in) {
  paddle_arguments out = paddle_arguments_create_none();
  check(paddle_gradient_machine_forward(machine, in, out, false));
  check(paddle_arguments_destroy(in));
  return out;
}

static inline void run_and_print(paddle_gradient_machine machine, paddle_arguments in) {
  paddle_arguments out = run(machine, in);
  print_value(out);
  check(paddle_arguments_destroy(out));
}

#endif
