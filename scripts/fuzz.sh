#!/bin/bash
# Fuzz the loaders, starting from the conformance networks.
# usage: fuzz.sh BUILD           replay seeded mutations; SEED chooses others
#        fuzz.sh BUILD SECONDS   run libFuzzer for that long on each target
set -euo pipefail
program=$1/fuzz_loaders
corpus=$1/corpus
rm -rf "$corpus"
PYTHONPATH=tests .venv/bin/python -m fuzz.make_corpus "$corpus"

for entry in description:12 merged_model:500 model_file:500 value_file:1000; do
  export SAMPAN_FUZZ_TARGET=${entry%:*}
  echo -n "$SAMPAN_FUZZ_TARGET: "
  if (($# > 1)); then
    "$program" -max_total_time="$2" -timeout=30 -malloc_limit_mb=256 -close_fd_mask=2 \
      -verbosity=0 -print_final_stats=1 -artifact_prefix="$1/" "$corpus/$SAMPAN_FUZZ_TARGET"
  elif ! "$program" "${SEED:-1}" "${entry#*:}" "$1/latest-input" "$corpus/$SAMPAN_FUZZ_TARGET"/* \
    2>"$1/fuzz.log"; then
    tail -n 60 "$1/fuzz.log"
    echo "The input that failed is $1/latest-input." >&2
    exit 1
  fi
done
