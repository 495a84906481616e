import numpy as np
import paddle.utils.image_util as image_util
from PIL import Image
from paddle.trainer.PyDataProvider2 import dense_vector
from paddle.trainer.config_parser import parse_config
from py_paddle import swig_paddle, DataProviderConverter

swig_paddle.initPaddle('--use_gpu=0')
net = swig_paddle.GradientMachine.createFromConfigProto(parse_config('resnet.py', 'is_predict=1').model_config)
net.loadParameters('model')
prepare = image_util.ImageTransformer((2, 0, 1), (2, 1, 0), np.array([104., 117., 124.]))
convert = DataProviderConverter([dense_vector(108)])


def features(images, layers):
    net.forwardTest(convert([[prepare.transformer(image).flatten().tolist()] for image in images]))
    found = net.getLayerOutputs(layers)
    return np.concatenate([found[name]['value'].mean(0) for name in layers])


rows = []
for line in open('example/test.list', 'rb').readlines():
    photo = image_util.load_image(line.split()[0], True)
    rows.append(features([np.array(photo.resize([6, 6], Image.ANTIALIAS), 'f')], ['block_conv', 'block_bn']))
    crops = image_util.oversample([np.array(image_util.resize_image(photo, 8))], [6, 6])
    print line.split()[0].split('/')[-1], '%.3f' % features(crops, ['output']).sum()
np.savetxt('features.txt', rows)
