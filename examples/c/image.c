/* Grey images whose size changes from batch to batch.  usage: image image.sampan */
#include "common.h"

static void classify(paddle_gradient_machine machine, int height, int width) {
  paddle_real pixels[64];
  for (int i = 0; i < height * width; ++i) pixels[i] = (paddle_real)(i % 7) / 4;
  paddle_arguments in = dense_input(1, height * width, pixels);
  check(paddle_arguments_set_frame_shape(in, 0, height, width));
  run_and_print(machine, in);
}

int main(int argc, char** argv) {
  paddle_gradient_machine machine = load_model(argc, argv);
  classify(machine, 8, 8);
  classify(machine, 5, 9);
  check(paddle_gradient_machine_destroy(machine));
  return 0;
}
