import sys

from paddle.trainer.config_parser import parse_config
from py_paddle import swig_paddle, DataProviderConverter
from fields import *

swig_paddle.initPaddle('--use_gpu=0')
net = swig_paddle.GradientMachine.createFromConfigProto(parse_config('net.py', 'is_predict=1').model_config)
net.loadParameters(sys.argv[1])
converter = DataProviderConverter(TYPES)
while True:
    sample = FILMS[int(raw_input('film? '))] + USERS[int(raw_input('user? '))]
    print '%.0f stars' % ((net.forwardTest(converter.convert([sample]))[0]['value'][0][0] + 5) / 2)
