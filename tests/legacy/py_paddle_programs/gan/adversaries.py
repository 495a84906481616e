import numpy
import py_paddle.swig_paddle as api
from paddle.trainer.config_parser import logger, parse_config

numpy.random.seed(1)
api.initPaddle('--use_gpu=0', '--dot_period=10', '--log_period=100', '--gpu_id=0', '--save_dir=./saved/')
confs = [parse_config('gan.conf', 'mode=' + mode)
         for mode in ('generator_training', 'discriminator_training', 'generator')]
logger.info(str(confs[2].model_config))
size = confs[0].opt_config.batch_size
width = [layer.size for layer in confs[0].model_config.layers if layer.name == 'noise'][0]
forger, judge, sampler = [api.GradientMachine.createFromConfigProto(c.model_config) for c in confs]
forger_trainer, judge_trainer = api.Trainer.create(confs[0], forger), api.Trainer.create(confs[1], judge)


def buffers(machine):
    parameters = map(machine.getParameter, xrange(machine.getParameterSize()))
    return dict((p.getName(), (p, p.getBuf(api.PARAMETER_VALUE))) for p in parameters)


def hand_over(source, *targets):
    given = buffers(source)
    for target in targets:
        for name, (parameter, values) in buffers(target).iteritems():
            if given.has_key(name):
                assert len(values) == len(given[name][1])
                values.copyFrom(given[name][1])
                parameter.setValueUpdated()


def slots(rows, label=None):
    arguments = api.Arguments.createArguments(1 if label is None else 2)
    arguments.setSlotValue(0, api.Matrix.createDenseFromNumpy(rows.astype('float32')))
    if label is not None:
        arguments.setSlotIds(1, api.IVector.createVectorFromNumpy(numpy.full(len(rows), label, 'int32')))
    return arguments


def run(machine, arguments):
    results = api.Arguments.createArguments(0)
    machine.forward(arguments, results, api.PASS_TEST)
    return results.getSlotValue(0).copyToNumpyMat()


def judge_values(machine):
    return [v.getData() for name, (_, v) in sorted(buffers(machine).items()) if 'dis' in name]


for trainer in forger_trainer, judge_trainer:
    trainer.startTrain()
    trainer.startTrainPass()
hand_over(forger, judge, sampler)
for _ in xrange(200):
    noise = numpy.random.normal(size=(size, width))
    judge_trainer.trainOneDataBatch(size, slots(run(sampler, slots(noise)), 0))
    judge_trainer.trainOneDataBatch(size, slots(numpy.random.rand(size, 2) + 1, 1))
    hand_over(judge, forger)
    forger_trainer.trainOneDataBatch(size, slots(noise, 1))
    hand_over(forger, sampler)
for trainer in forger_trainer, judge_trainer:
    trainer.finishTrainPass()
    trainer.finishTrain()
print judge_values(forger) == judge_values(judge)
print run(sampler, slots(numpy.random.normal(size=(500, width)))).mean()

conf = parse_config('vae.conf', '')
coder = api.GradientMachine.createFromConfigProto(conf.model_config)
trainer = api.Trainer.create(conf, coder)
points = slots(numpy.random.rand(size, 2))
trainer.startTrain()
trainer.startTrainPass()
print run(coder, points).mean(),
for _ in xrange(60):
    trainer.trainOneDataBatch(size, points)
print run(coder, points).mean()
