#!/bin/sh
set -e
python speeds.py > speeds.csv
echo speeds.csv > links.list
paddle train --config=horizons.py --save_dir=./output --num_passes=4 2>&1 | tee train.log
paddle train --config=horizons.py --job=test --init_model_path=output/pass-00003 \
  --config_args=is_predict=1 --predict_output_dir=.
