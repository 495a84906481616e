import itertools
import random

from paddle.trainer.PyDataProvider2 import integer_value, sparse_binary_vector
from paddle.trainer.config_parser import parse_config
from py_paddle import DataProviderConverter
from py_paddle import swig_paddle as api

api.initPaddle('--use_gpu=%s' % 0, '-trainer_count=3', '--save_dir=saved', '--log_period=2')
random.seed(1)
labels = [i % 2 for i in xrange(70)]
reviews = [([random.randint(1, 4), random.randint(5, 6) + 2 * y], y) for y in labels]

conf = parse_config('net.py', '')
conf.ClearField('data_config')
conf.ClearField('test_data_config')
trainer = api.Trainer.create(conf, api.GradientMachine.createFromConfigProto(conf.model_config))
convert = DataProviderConverter([sparse_binary_vector(9), integer_value(2)])


def feed(method, samples):
    step = conf.opt_config.batch_size
    for begin in xrange(0, len(samples), step):
        method(min(step, len(samples) - begin), convert(itertools.islice(samples, begin, begin + step)))


trainer.startTrain()
for _ in xrange(3):
    trainer.startTrainPass()
    feed(trainer.trainOneDataBatch, reviews[:50])
    trainer.finishTrainPass()
    trainer.startTestPeriod()
    feed(trainer.testOneDataBatch, reviews[50:])
    trainer.finishTestPeriod()
trainer.finishTrain()
