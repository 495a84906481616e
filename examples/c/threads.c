/* Eight threads on one copy of the weights. Thread t reads the sentence 0, 1, ... t.
 * usage: threads sequence.sampan */
#include <pthread.h>

#include "common.h"

enum { kThreads = 8 };

typedef struct {
  paddle_gradient_machine origin;
  int length;
  paddle_arguments out;
} Job;

static void* work(void* given) {
  Job* job = given;
  int words[kThreads] = {0, 1, 2, 3, 4, 5, 6, 7};
  int sentences[] = {0, job->length};
  paddle_gradient_machine machine;
  check(paddle_init_thread());
  check(paddle_gradient_machine_create_shared_param(job->origin, NULL, 0, &machine));
  paddle_arguments in = id_input(words, job->length);
  set_offsets(in, 0, sentences, 2);
  job->out = run(machine, in);
  check(paddle_gradient_machine_destroy(machine));
  return NULL;
}

int main(int argc, char** argv) {
  paddle_gradient_machine origin = load_model(argc, argv);
  pthread_t threads[kThreads];
  Job jobs[kThreads];
  for (int t = 0; t < kThreads; ++t) {
    jobs[t] = (Job){origin, t + 1, NULL};
    if (pthread_create(&threads[t], NULL, work, &jobs[t]) != 0) return 1;
  }
  for (int t = 0; t < kThreads; ++t) {
    pthread_join(threads[t], NULL);
    print_value(jobs[t].out);
    check(paddle_arguments_destroy(jobs[t].out));
  }
  check(paddle_gradient_machine_destroy(origin));
  return 0;
}
