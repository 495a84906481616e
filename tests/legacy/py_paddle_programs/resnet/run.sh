set -e
python publish.py
paddle train --local=true --job=test --config=resnet.py --use_gpu=false --init_model_path=model \
    --config_args=is_test=1 --predict_output_dir=features
python extract.py
python -m paddle.utils.make_model_diagram resnet.py net.dot is_predict=1
