#!/bin/sh
# Usage: sampan run run.sh
# Writes to the folder `output` in the working directory.
set -e
here=$(cd "$(dirname "$0")" && pwd)
export PYTHONPATH="$here${PYTHONPATH:+:$PYTHONPATH}"

paddle train --config="$here/config.py" --save_dir=output --num_passes=30 --save_only_one \
  --dot_period=0 --log_period=1000
python "$here/show.py" output/pass-00029
