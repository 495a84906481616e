#!/bin/bash
# Make an environment of conda-forge packages, unless it is there.  usage: conda-env.sh DIR SPEC...
set -euo pipefail

prefix=$(realpath --canonicalize-missing "$1")
shift
[[ -f $prefix/.specs && $(<"$prefix/.specs") == "$*" ]] && exit 0

for installer in micromamba mamba conda; do
  command -v $installer >/dev/null || continue
  $installer create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
  echo "$*" >"$prefix/.specs"
  exit 0
done
echo "This needs packages from conda-forge. Install micromamba, mamba or conda, and try again." >&2
exit 1
