// Sampan's C++ API: run a model file, and go on training it. It needs C++17, and is a thin layer
// over the C library, so it works with any compiler and standard library.
#pragma once

#include "column.h"
#include "error.h"
#include "model.h"
#include "trainer.h"
