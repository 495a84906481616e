#!/bin/bash
set -e -o pipefail
paddle pserver --nics=lo --port=$1 --ports_num=1 --ports_num_for_sparse=1 --num_gradient_servers=1 \
  --comment=x > pserver.log 2>&1 &
server=$!
trap 'kill $server; wait $server' EXIT
paddle train --config=logistic.py --save_dir=cluster_output --num_passes=4 --local=0 \
  --start_pserver=false --pservers=127.0.0.1 --port=$1 --ports_num=1 --num_gradient_servers=1 \
  --nics=lo --trainer_count=4
