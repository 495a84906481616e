#!/bin/bash
set -e -o pipefail
echo ' ' > dummy.list
paddle train --config=line.conf --save_dir=./output --num_passes=30 --dot_period=0 2>&1 | tee train.log
paddle usage -l train.log -e $? -n line >/dev/null 2>&1
python show.py output/pass-00029 > fitted.txt
