/* Two sentences through an embedding and an LSTM.  usage: sequence sequence.sampan */
#include "common.h"

int main(int argc, char** argv) {
  int words[] = {3, 1, 4, 1, 5}; /* [3 1 4] and [1 5] */
  int sentences[] = {0, 3, 5};
  paddle_gradient_machine machine = load_model(argc, argv);
  paddle_arguments in = id_input(words, 5);
  set_offsets(in, 0, sentences, 3);
  run_and_print(machine, in);
  check(paddle_gradient_machine_destroy(machine));
  return 0;
}
