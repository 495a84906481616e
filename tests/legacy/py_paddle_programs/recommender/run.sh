set -e
python fit.py 2> train.log
printf '1\n1\n1\n2\n' | python ask.py output/model/pass-00000 2> ask.log || grep -c EOFError ask.log
