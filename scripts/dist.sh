#!/bin/bash
# Put the sdist, the wheel and the C library's Debian package into dist/. The last two are made of
# what build/release has compiled.
set -euo pipefail
export PATH=$PWD/.venv/bin:$PATH

rm -rf dist build/wheel
python -m build --no-isolation --sdist --outdir dist . >/dev/null
pip wheel --quiet --no-build-isolation --no-deps --no-index -C build-dir=build/release \
  --wheel-dir build/wheel .
auditwheel repair --wheel-dir dist build/wheel/*.whl
cmake --build build/release --target c_library
cpack --config build/release/CPackConfig.cmake -B build/debian
mv build/debian/*.deb dist/
ls dist
