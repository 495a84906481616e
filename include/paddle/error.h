#ifndef PADDLE_ERROR_H
#define PADDLE_ERROR_H

#include "config.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  kPD_NO_ERROR = 0,
  kPD_NULLPTR = 1,         /* a null pointer, or an empty handle or slot */
  kPD_OUT_OF_RANGE = 2,    /* a bad index, size, offset, name or sample */
  kPD_PROTOBUF_ERROR = 3,  /* a model or a value file that cannot be read */
  kPD_NOT_SUPPORTED = 4,   /* a wrong kind of handle, or a network that cannot work */
  kPD_UNDEFINED_ERROR = -1 /* anything else, such as a lack of memory */
} paddle_error;

/* A code's fixed name; empty for kPD_NO_ERROR. */
PD_API const char* paddle_error_string(paddle_error err);

/* The full message of this thread's latest failure, or "". Valid until its next failure. */
PD_API const char* paddle_error_message(void);

#ifdef __cplusplus
}
#endif

#endif
