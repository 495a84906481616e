/* Sparse rows, binary and then real.  usage: sparse sparse.sampan */
#include "common.h"

static paddle_arguments sparse_input(const float* values) {
  const int rows[] = {0, 3, 4};
  const int columns[] = {7, 250, 999, 12};
  const bool binary = values == NULL;
  paddle_matrix matrix = paddle_matrix_create_sparse(2, 1000, 4, binary, false);
  check(paddle_matrix_sparse_copy_from(matrix, rows, 3, columns, 4, values, binary ? 0 : 4));
  paddle_arguments in = one_slot();
  check(paddle_arguments_set_value(in, 0, matrix));
  check(paddle_matrix_destroy(matrix));
  return in;
}

int main(int argc, char** argv) {
  const float values[] = {0.5f, -2, 3, 8};
  paddle_gradient_machine machine = load_model(argc, argv);
  run_and_print(machine, sparse_input(NULL));
  run_and_print(machine, sparse_input(values));
  check(paddle_gradient_machine_destroy(machine));
  return 0;
}
