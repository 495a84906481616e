set -e
python train.py 2> train.log
printf 'a fine film\nthe dull plot\nfine unheard warm\n' | python predict.py saved/pass-00002
