#!/bin/bash
# Run libFuzzer on each loader of the engine, starting from the conformance networks.
# usage: fuzz.sh BUILD           a fixed number of inputs; SEED chooses others
#        fuzz.sh BUILD SECONDS   that long on each target
set -euo pipefail
corpus=$1/corpus
rm -rf "$corpus"
PYTHONPATH=tests:tests/support .venv/bin/python -m fuzz.make_corpus "$corpus"
export ASAN_OPTIONS=quarantine_size_mb=16:malloc_context_size=5

for SAMPAN_FUZZ_TARGET in description merged_model model_file value_file; do
  export SAMPAN_FUZZ_TARGET
  # Compared addresses differ from run to run, so a seeded run must not learn from comparisons.
  extent=(-seed="${SEED:-1}" -runs=1500 -use_cmp=0 -reload=0)
  if (($# > 1)); then extent=(-max_total_time="$2"); fi
  if ! "$1/fuzz_loaders" "${extent[@]}" -timeout=60 -malloc_limit_mb=256 -close_fd_mask=2 \
    -artifact_prefix="$1/" "$corpus/$SAMPAN_FUZZ_TARGET" 2>"$1/fuzz.log"; then
    tail -n 60 "$1/fuzz.log"
    exit 1
  fi
  echo "$SAMPAN_FUZZ_TARGET: $(tail -n 1 "$1/fuzz.log")"
done
