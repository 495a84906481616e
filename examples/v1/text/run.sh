#!/bin/sh
# Usage: sampan run run.sh lr|emb|cnn|lstm [PASSES [SIZE]], after prepare.py.
# Reads the folder `data` in the working directory, and writes to `output`.
set -e
here=$(cd "$(dirname "$0")" && pwd)
export PYTHONPATH="$here${PYTHONPATH:+:$PYTHONPATH}"
model=${1:?name a model: lr, emb, cnn or lstm}
passes=${2:-2}
arguments="model=$model,size=${3:-128}"

paddle train --config="$here/config.py" --config_args="$arguments" --save_dir="output/$model" \
  --num_passes="$passes" --dot_period=0

# For each test sentence, rank-00000 gets a line such as "1;0.02 0.98;".
paddle train --job=test --config="$here/config.py" --config_args="$arguments,is_predict=1" \
  --init_model_path="output/$model/$(printf 'pass-%05d' $((passes - 1)))" \
  --predict_output_dir="output/$model"
cut -f1 data/test.txt | paste -d';' - "output/$model/rank-00000" |
  awk -F';' '{ wrong += $1 != $2 } END { printf "test error %.4f\n", wrong / NR }'
