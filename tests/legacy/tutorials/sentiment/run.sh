#!/bin/bash
set -e -o pipefail
paddle train --config=mood.py --save_dir=./models --job=train --num_passes=3 --log_period=10 \
  --dot_period=20 2>&1 | tee train.log
grep -A 1 'Test samples' train.log | python2 best.py > best.txt
cut -d ' ' -f 1 best.txt > evaluate.list
paddle train --config=mood.py --model_list=evaluate.list --job=test --config_args=is_test=1 \
  2>&1 | tee test.log
