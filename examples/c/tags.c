/* An output of ids with its offsets: a line of tags for each sentence.  usage: tags tags.sampan */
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
  int *tags, *starts;
  uint64_t count;
  check(paddle_arguments_get_ids(out, 0, ids));
  check(paddle_arguments_get_sequence_start_pos(out, 0, 0, offsets));
  check(paddle_ivector_get(ids, &tags));
  check(paddle_ivector_get(offsets, &starts));
  check(paddle_ivector_get_size(offsets, &count));
  for (uint64_t s = 0; s + 1 < count; ++s) {
    for (int i = starts[s]; i < starts[s + 1]; ++i) printf("%d ", tags[i]);
    printf("\n");
  }

  check(paddle_ivector_destroy(offsets));
  check(paddle_ivector_destroy(ids));
  check(paddle_arguments_destroy(out));
  check(paddle_gradient_machine_destroy(machine));
  return 0;
}
