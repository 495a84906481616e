#!/bin/bash
# Build Sampan with its CUDA module into build/gpu/site, from gpu-kit.sh's folder and no network.
# It needs a C++ compiler, nvcc, CMake and Ninja.  usage: gpu-build.sh PYTHON FOLDER
set -euo pipefail
python=$1 kit=$(realpath "$2")
site=$PWD/build/gpu/site

pips=("$kit"/wheels/pip-*.whl)
install=("$python" "${pips[-1]}/pip" install --quiet --no-index --disable-pip-version-check
  --root-user-action=ignore --no-warn-conflicts --upgrade --target "$site")
"${install[@]}" --find-links "$kit/wheels" --requirement "$kit/requirements.txt"

# NVIDIA's wheels, which come with PyTorch, hold cuDNN and NCCL with their headers.
wheels=$("$python" -c '
import glob, sys
print(";".join(folder for path in sys.path for folder in glob.glob(path + "/nvidia/*")))')
export SAMPAN_CUDA_PATH=${SAMPAN_CUDA_PATH:+$SAMPAN_CUDA_PATH;}$wheels

PYTHONPATH=$site "${install[@]}" --no-build-isolation --no-deps -C build-dir=build/gpu/cmake \
  -C "cmake.define.SAMPAN_CUDA=ON" -C "cmake.define.CMAKE_PREFIX_PATH=$kit" \
  -C cmake.define.FETCHCONTENT_FULLY_DISCONNECTED=ON .
