from paddle.trainer.config_parser import parse_config
from py_paddle import swig_paddle as api, DataProviderConverter
from fields import *

api.initPaddle('--use_gpu=false', '--dot_period=0')
conf = parse_config('net.py', '')
trainer = api.Trainer.create(conf, api.GradientMachine.createFromConfigProto(conf.model_config))
ratings = DataProviderConverter(TYPES + [dense_vector(1)]).convert(
    film + user + [[3 if i == j else -3]] for i, film in FILMS.iteritems() for j, user in USERS.iteritems())
trainer.startTrain()
trainer.startTrainPass()
for _ in xrange(100):
    trainer.trainOneDataBatch(4, ratings)
trainer.finishTrainPass()
trainer.finishTrain()
