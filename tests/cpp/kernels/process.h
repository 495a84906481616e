#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include "sampan/base/function_ref.h"

namespace sampan::test {

// Whether `check` holds in a child of fork. An exception, a crash or a hang counts as false.
inline bool holds_in_child(FunctionRef<bool()> check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    try {
      _exit(check() ? 0 : 1);
    } catch (...) {
      _exit(2);
    }
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace sampan::test
