#!/bin/bash
# Compile and link the CUDA module, and check what can be checked of it without a GPU.
# usage: cuda-build.sh FOLDER
set -euo pipefail

report=$(cmake -S . -B "$1" -G Ninja -DSAMPAN_CUDA=AUTO -DSAMPAN_TESTS=ON -DCMAKE_CXX_FLAGS=-O0)
if reason=$(grep -o 'The CUDA module is left out.*' <<<"$report"); then
  echo "Skipped. $reason"
  exit 0
fi
cmake --build "$1" --target test_nvidia
"$1/test_nvidia"
