/* Sampan's C library: run a trained model, or go on training it, without Python.
 *
 * Handles are opaque. Each is destroyed once, and what it refers to lives while anything else uses
 * it. A function that fails changes nothing, and paddle_error_message() says why. */
#ifndef PADDLE_CAPI_H
#define PADDLE_CAPI_H

#include "arguments.h"
#include "config.h"
#include "error.h"
#include "gradient_machine.h"
#include "main.h"
#include "matrix.h"
#include "trainer.h"
#include "vector.h"

#endif
