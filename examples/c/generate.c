/* A beam search with several results for each sample: a line of sample, score and ids for each.
 * usage: generate generate.sampan */
#include "common.h"

int main(int argc, char** argv) {
  int words[] = {3, 1, 4, 1, 5};
  int sentences[] = {0, 3, 5};
  paddle_gradient_machine machine = load_model(argc, argv);
  paddle_arguments in = id_input(words, 5);
  set_offsets(in, 0, sentences, 3);
  paddle_arguments out = run(machine, in);

  paddle_ivector ids = paddle_ivector_create_none();
  paddle_ivector offsets = paddle_ivector_create_none();
  paddle_matrix prob = paddle_matrix_create_none();
  int *items, *starts;
  uint64_t samples;
  check(paddle_arguments_get_ids(out, 0, ids));
  check(paddle_arguments_get_sequence_start_pos(out, 0, 0, offsets));
  check(paddle_arguments_get_prob(out, 0, prob));
  check(paddle_ivector_get(ids, &items));
  check(paddle_ivector_get(offsets, &starts));
  check(paddle_matrix_get_shape(prob, &samples, NULL));
  for (uint64_t s = 0; s < samples; ++s) {
    paddle_real* score;
    check(paddle_matrix_get_row(prob, s, &score));
    /* Each result is its length, its ids and -1. */
    for (int at = starts[s]; at < starts[s + 1]; at += items[at] + 2) {
      printf("%d %.6f", (int)s, *score++);
      for (int i = 1; i <= items[at]; ++i) printf(" %d", items[at + i]);
      printf("\n");
    }
  }

  check(paddle_matrix_destroy(prob));
  check(paddle_ivector_destroy(offsets));
  check(paddle_ivector_destroy(ids));
  check(paddle_arguments_destroy(out));
  check(paddle_gradient_machine_destroy(machine));
  return 0;
}
