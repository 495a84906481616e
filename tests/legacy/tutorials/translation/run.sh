#!/bin/bash
set -e -o pipefail
python tables.py
paddle train --config=net/train.conf --save_dir=model --num_passes=13 --saving_period=12 \
  --init_model_path=given --load_missing_parameter_strategy=rand --log_period=10 --dot_period=5
paddle train --job=test --config=net/generate.conf --save_dir=model --num_passes=13 --test_pass=12 \
  --trainer_count=1
