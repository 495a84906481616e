"""Stands in for a download: a folder of bare value files, and two photos."""
import os
import struct

import numpy as np
from PIL import Image
from paddle.trainer.config_parser import parse_config

np.random.seed(1)
os.mkdir('model')
for parameter in parse_config('resnet.py', '').model_config.parameters:
    with open('model/' + parameter.name, 'wb') as f:
        f.write(struct.pack('IIQ', 0, 4, parameter.size))
        low = 0.5 if parameter.name.endswith('_bn.w2') else -0.1
        f.write(np.random.uniform(low, low + 0.2, parameter.size).astype('float32').tostring())
with open('example/test.list', 'w') as names:
    for i in xrange(2):
        Image.fromarray(np.random.randint(0, 256, (9, 12, 3)).astype('uint8')).save('example/%d.png' % i)
        print >> names, 'example/%d.png' % i, i
