#!/bin/bash
set -e -o pipefail
python reviews.py
paddle train --config=logistic.py --save_dir=output --trainer_count=4 --log_period=4 --num_passes=4 \
  --use_gpu=false --show_parameter_stats_period=8 --test_all_data_in_one_period=1 2>&1 | tee train.log
paddle train --config=logistic.py --use_gpu=false --job=test --init_model_path=output/pass-00003 \
  --config_args=is_predict=1 --predict_output_dir=.
mv rank-00000 result.txt
