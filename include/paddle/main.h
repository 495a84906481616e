#ifndef PADDLE_MAIN_H
#define PADDLE_MAIN_H

#include "config.h"
#include "error.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Sets process-wide flags: --threads=N, --seed=N, --memory_limit_mb=N, --time_limit_ms=N and
 * --use_gpu=False. `argv` holds no program name. The call is optional, and after one has succeeded
 * others do nothing. */
PD_API paddle_error paddle_init(int argc, char** argv);

/* Prepares a further thread. On the CPU there is nothing to prepare. */
PD_API paddle_error paddle_init_thread(void);

#ifdef __cplusplus
}
#endif

#endif
