#!/bin/bash
set -e -o pipefail
for n in 1 2 3 4 5 6; do
  printf '%s\n' 'the DT B-NP' "cat$n NN I-NP" 'sees VB B-VP' "dogs$n NS B-NP" '. . O' ''
done | gzip > train.txt.gz
echo train.txt.gz > train.list
paddle train --config chunks.py --parallel_nn=1 --use_gpu=0 --dot_period=100 --log_period=1000 \
  --test_period=0 --num_passes=8 2>&1 | tee train.log
