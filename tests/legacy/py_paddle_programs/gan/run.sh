set -e
python adversaries.py 2> train.log
