/* Class probabilities for a batch of dense rows, call by call.  usage: dense dense.sampan */
#include "common.h"

int main(int argc, char** argv) {
  const paddle_real rows[] = {0.1f, 0.2f, 0.3f, 0.4f, -1, 0, 1, 2};
  char* flags[] = {"--use_gpu=False"};
  check(paddle_init(1, flags));
  paddle_gradient_machine machine = load_model(argc, argv);

  paddle_matrix matrix = paddle_matrix_create(2, 4, false);
  check(paddle_matrix_set_value(matrix, rows));
  paddle_arguments in = paddle_arguments_create_none();
  check(paddle_arguments_resize(in, 1));
  check(paddle_arguments_set_value(in, 0, matrix));

  paddle_arguments out = paddle_arguments_create_none();
  check(paddle_gradient_machine_forward(machine, in, out, false));
  print_value(out);

  check(paddle_arguments_destroy(out));
  check(paddle_arguments_destroy(in));
  check(paddle_matrix_destroy(matrix));
  check(paddle_gradient_machine_destroy(machine));
  return 0;
}
