#!/bin/bash
# Install Sampan as users do, outside the checkout, and train with each installation. It compiles
# three times, which is why `make test` leaves it out. The git URL installs the last commit.
set -euo pipefail

checkout=$PWD
scripts/conda-env.sh build/pythons/oldest python=3.10
scripts/conda-env.sh build/pythons/newest python

scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
.venv/bin/python -m build --sdist --outdir "$scratch" . >/dev/null
cd "$scratch"

# usage: check NAME PYTHON REQUIREMENT...
check() {
  echo "--- $1, on the $2 Python"
  "$checkout/build/pythons/$2/bin/python" -m venv "$1"
  "$1/bin/pip" install --quiet "${@:3}"
  "$1/bin/sampan" --version
  "$1/bin/python" "$checkout/scripts/train_tiny.py"
}

"$checkout/build/pythons/oldest/bin/python" -m venv builder
builder/bin/pip wheel --quiet --no-deps --wheel-dir . "$checkout"
check wheel oldest ./sampan-*.whl 'numpy<2'
check sdist newest ./sampan-*.tar.gz 'numpy>=2'
check git newest "git+file://${checkout// /%20}" 'numpy>=2'
