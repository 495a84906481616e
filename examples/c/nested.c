/* Two documents of sentences. Both levels count words.  usage: nested nested.sampan */
#include "common.h"

int main(int argc, char** argv) {
  int words[] = {3, 1, 4, 1, 5, 9}; /* [[3 1] [4]] and [[1 5 9]] */
  int documents[] = {0, 3, 6};
  int sentences[] = {0, 2, 3, 6};
  paddle_gradient_machine machine = load_model(argc, argv);
  paddle_arguments in = id_input(words, 6);
  set_offsets(in, 0, documents, 3);
  set_offsets(in, 1, sentences, 4);
  run_and_print(machine, in);
  check(paddle_gradient_machine_destroy(machine));
  return 0;
}
