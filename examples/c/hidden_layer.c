/* The output of a hidden layer, by name.  usage: hidden_layer dense.sampan */
#include "common.h"

int main(int argc, char** argv) {
  const paddle_real rows[] = {0.1f, 0.2f, 0.3f, 0.4f, -1, 0, 1, 2};
  paddle_gradient_machine machine = load_model(argc, argv);
  check(paddle_arguments_destroy(run(machine, dense_input(2, 4, rows))));

  paddle_arguments features = paddle_arguments_create_none();
  check(paddle_gradient_machine_get_layer_output(machine, "hidden", features));
  print_value(features);

  check(paddle_arguments_destroy(features));
  check(paddle_gradient_machine_destroy(machine));
  return 0;
}
