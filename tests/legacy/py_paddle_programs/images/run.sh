set -e
python pack.py
echo pictures/batches/train.txt > train.list
echo pictures/batches/test.txt > test.list
paddle train --config=net.py --save_dir=saved --num_passes=4 --test_all_data_in_one_period=1 \
    --use_gpu=0 2>&1 | tee train.log > /dev/null
python -m paddle.utils.plotcurve -i train.log > curve.png
python classify.py saved/pass-00003 pictures/test/blue/0.png pictures/test/red/0.png
