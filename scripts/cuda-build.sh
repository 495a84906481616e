#!/bin/bash
# Compile and link the CUDA module, and check what can be checked of it without a GPU.
# Without the toolkit this is skipped, or fails if SAMPAN_NO_SKIPS is set.
# usage: cuda-build.sh FOLDER
set -euo pipefail

report=$(cmake -S . -B "$1" -G Ninja -DSAMPAN_CUDA=AUTO -DSAMPAN_TESTS=ON -DCMAKE_CXX_FLAGS=-O0)
if reason=$(grep -o 'The CUDA module is left out.*' <<<"$report"); then
  echo "Skipped. $reason"
  [[ -z ${SAMPAN_NO_SKIPS:-} ]]
  exit
fi
cmake --build "$1" --target test_nvidia
"$1/test_nvidia"
