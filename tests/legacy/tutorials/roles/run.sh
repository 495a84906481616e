#!/bin/bash
set -e -o pipefail
python sentences.py
paddle train --config=./roles.py --use_gpu=0 --log_period=1 --trainer_count=1 --num_passes=6 \
  --save_dir=./output --init_model_path=./given --load_missing_parameter_strategy=rand \
  --average_test_period=10000000 --test_all_data_in_one_period=1 2>&1 | tee train.log
