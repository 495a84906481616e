/* One network twice: from a merged model in memory, and from a description and a model folder.
 * usage: classic_files dense.merged dense.json dense-values */
#include "common.h"

static void* read_file(const char* path, long* size) {
  FILE* file = fopen(path, "rb");
  *size = file != NULL && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  void* bytes = *size < 0 ? NULL : malloc(*size);
  if (bytes == NULL || fseek(file, 0, SEEK_SET) != 0 ||
      fread(bytes, 1, *size, file) != (size_t)*size) {
    perror(path);
    exit(1);
  }
  fclose(file);
  return bytes;
}

int main(int argc, char** argv) {
  const paddle_real rows[] = {0.1f, 0.2f, 0.3f, 0.4f, -1, 0, 1, 2};
  const char* folder = argument(argc, argv, 3, "MERGED DESCRIPTION FOLDER");
  paddle_gradient_machine machine;
  long size;

  void* bytes = read_file(argv[1], &size);
  check(paddle_gradient_machine_create_for_inference_with_parameters(&machine, bytes, size));
  free(bytes);
  run_and_print(machine, dense_input(2, 4, rows));
  check(paddle_gradient_machine_destroy(machine));

  bytes = read_file(argv[2], &size);
  check(paddle_gradient_machine_create_for_inference(&machine, bytes, (int)size));
  free(bytes);
  check(paddle_gradient_machine_load_parameter_from_disk(machine, folder));
  run_and_print(machine, dense_input(2, 4, rows));
  check(paddle_gradient_machine_destroy(machine));
  return 0;
}
