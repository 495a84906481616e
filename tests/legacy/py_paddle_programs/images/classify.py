import sys

import numpy as np
import paddle.utils.image_util as image_util
from paddle.trainer.PyDataProvider2 import dense_vector
from paddle.trainer.config_parser import parse_config
from py_paddle import swig_paddle, DataProviderConverter

conf = parse_config('net.py', 'is_test=1,use_gpu=0,is_predict=1')
swig_paddle.initPaddle('--use_gpu=0')
net = swig_paddle.GradientMachine.createFromConfigProto(conf.model_config)
assert isinstance(net, swig_paddle.GradientMachine)
net.loadParameters(sys.argv[1])

prepare = image_util.ImageTransformer(is_color=True)
prepare.set_transpose((2, 0, 1))
prepare.set_mean(np.load('pictures/batches/batches.meta')['data_mean'].reshape(3, 8, 8)[:, 1:7, 1:7])
for path in sys.argv[2:]:
    picture = np.array(image_util.resize_image(image_util.load_image(path), 8), np.float32)
    crops = image_util.oversample([picture], [6, 6])
    batch = [[prepare.transformer(crop).flatten().tolist()] for crop in crops]
    net.forwardTest(DataProviderConverter([dense_vector(108)])(batch))
    scores = net.getLayerOutputs('__fc_layer_0__')['__fc_layer_0__']['value']
    print len(scores), 'crops say', scores.mean(0).argmax()
