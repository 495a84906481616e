import sys

from paddle.trainer.PyDataProvider2 import sparse_binary_vector
from paddle.trainer.config_parser import parse_config
from py_paddle import swig_paddle, DataProviderConverter

swig_paddle.initPaddle('--use_gpu=0')
ids = dict((line.split('\t')[0], i) for i, line in enumerate(open('dict.txt')))
net = swig_paddle.GradientMachine.createFromConfigProto(parse_config('net.py', 'is_predict=1').model_config)
net.loadParameters(sys.argv[1])
batch = [[map(ids.get, filter(ids.has_key, line.split()))] for line in sys.stdin]
result = net.forwardTest(DataProviderConverter([sparse_binary_vector(len(ids))])(batch))
print result[0]['id'].tolist(), result[1]['value'].shape, result[1]['id']
