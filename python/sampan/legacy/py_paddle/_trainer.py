"""`sampan train`'s training, logging and saving, called batch by batch."""

# ruff: noqa: N802, N803

from collections.abc import Iterator

from sampan._base.checks import check_type
from sampan._errors import ModelError
from sampan._graph.summary import ModelConfig
from sampan._runtime.network import Fields
from sampan._swig.arguments import Arguments
from sampan._swig.buffers import PASS_TEST, PASS_TRAIN
from sampan._swig.vectors import size_of
from sampan.legacy._config import result, settings
from sampan.legacy._jobs.data import Data
from sampan.legacy._jobs.flags import Flags
from sampan.legacy._jobs.session import Session
from sampan.legacy._pool import Sample
from sampan.legacy.py_paddle._batches import Fed
from sampan.legacy.py_paddle._machine import GradientMachine
from sampan.legacy.trainer.config_parser import parse_config
from sampan.optimizer import Optimizer


class OptimizationConfig:
    """A config's settings, for `ParameterUpdater.createLocalUpdater`."""

    def __init__(self, given: result.OptimizationConfig) -> None:
        check_type("OptimizationConfig", "it", given, result.OptimizationConfig, "an opt_config")
        self._given = given

    @staticmethod
    def createFromProto(protoObj: result.OptimizationConfig) -> "OptimizationConfig":
        """Wrap a parsed config's `opt_config`."""
        return OptimizationConfig(protoObj)

    def toProto(self) -> result.OptimizationConfig:
        """Return the settings as attributes."""
        return self._given

    def _optimizer(self) -> Optimizer:
        return settings.optimizer_of(vars(self._given))


class TrainerConfig:
    """A parsed config, behind methods."""

    def __init__(self, parsed: result.TrainerConfig) -> None:
        check_type("TrainerConfig", "it", parsed, result.TrainerConfig, "a parsed config")
        self._parsed = parsed

    @staticmethod
    def createFromTrainerConfigFile(configPath: str) -> "TrainerConfig":
        """Parse a config with the flag `config_args`."""
        return TrainerConfig(parse_config(configPath, Flags().config_arguments()))

    @staticmethod
    def createFromProto(protoObj: result.TrainerConfig) -> "TrainerConfig":
        """Wrap what `parse_config` returned."""
        return TrainerConfig(protoObj)

    def getModelConfig(self) -> ModelConfig:
        """Return the network."""
        return self._parsed.model_config

    def getOptimizationConfig(self) -> OptimizationConfig:
        """Return the settings."""
        return OptimizationConfig(self._parsed.opt_config)


class Trainer:
    """Trains a machine with a config's settings. It logs and saves by the flags of `initPaddle`."""

    def __init__(self, config: result.TrainerConfig, machine: GradientMachine) -> None:
        self._config, self._machine = config, machine
        self._data: Data | None = None
        self._samples: Iterator[tuple[list[Sample], int]] | None = None  # the rest of a pass
        if _shape_of(config.model_config) != _shape_of(machine._model):
            raise ModelError(
                "Trainer.create: the machine has other inputs, outputs or parameters than the "
                "config; make it from this config's model_config"
            )
        with machine._buffers.in_engine() as values:
            self._session = Session(config, Flags(), values)
            self._session.stepper.keeps_weights = True
            if initialized := config._topology()._initializers():
                fresh = self._session.model.fresh_values()
                for name in initialized:
                    values.set(name, fresh.value(name))
            self._session.initialize()

    @staticmethod
    def create(
        config: result.TrainerConfig | TrainerConfig, model: GradientMachine | None = None
    ) -> "Trainer":
        """Return a trainer, and load the model that `init_model_path` or `start_pass` names."""
        parsed = (config if isinstance(config, TrainerConfig) else TrainerConfig(config))._parsed
        machine = GradientMachine(parsed.model_config) if model is None else model
        return Trainer(parsed, check_type("Trainer.create", "model", machine, GradientMachine))

    @staticmethod
    def createByCommandLine() -> "Trainer":
        """Return a trainer for the flags `config` and `config_args`."""
        return Trainer.create(TrainerConfig.createFromTrainerConfigFile(Flags().config))

    def startTrain(self) -> None:
        """Begin. If the config has test data, each pass will end with a test."""
        if self._config.test_data_config is not None and self._session.test_data is None:
            self._session.test_data = Data(self._config, is_train=False)
        with self._machine._buffers.in_engine():
            self._session.start_train()

    def finishTrain(self) -> None:
        """End the run."""
        self._session.finish_train()

    def startTrainPass(self) -> None:
        """Begin a pass."""
        self.startTrain()
        self._samples = None
        self._session.start_pass()

    def finishTrainPass(self) -> None:
        """Log, test and save, unless the pass had no batch."""
        with self._machine._buffers.in_engine():
            self._session.finish_pass()

    def trainOneDataBatch(self, batchSize: int, args: Arguments) -> None:
        """Make an update from a batch that counts as `batchSize` samples."""
        self._step(self._machine._feed("trainOneDataBatch", args), batchSize, PASS_TRAIN)

    def trainOneBatch(self, batchSize: int) -> bool:
        """Make an update from the config's training data. Return False at the end of the pass."""
        if (found := self._next_batch(batchSize)) is not None:
            self._step(*found, PASS_TRAIN)
        return found is not None

    def forwardOneBatch(self, batchSize: int) -> bool:
        """Run the config's next training samples in test mode. Return False if none are left."""
        if (found := self._next_batch(batchSize)) is not None:
            self._machine._forward(found[0], PASS_TEST, False)
        return found is not None

    def startTestPeriod(self) -> None:
        """Begin a test, of the averaged values if averaging is on."""
        with self._machine._buffers.in_engine():
            self._session.start_test()

    def testOneDataBatch(self, batchSize: int, args: Arguments) -> None:
        """Count a batch in the test."""
        self._step(self._machine._feed("testOneDataBatch", args), batchSize, PASS_TEST)

    def finishTestPeriod(self) -> None:
        """Log the test."""
        self._session.finish_test()

    def getForwardOutput(self) -> list[Fields]:
        """Return `value`, `id` and `prob` of each output in the last batch."""
        outputs = self._config.model_config.output_layer_names
        return [self._machine.getLayerOutputs(name)[name] for name in outputs]

    def getLayerOutput(self, layerName: str) -> Arguments:
        """Return any layer's output in the last batch, as one slot."""
        return self._machine.getLayerOutput(layerName)

    def _step(self, fed: Fed, size: int, pass_type: int) -> None:
        session, count = self._session, size_of("Trainer", size, 1)
        self._machine._forget_latest()  # its memory can serve the new step
        with self._machine._buffers.in_engine():
            if pass_type == PASS_TRAIN:
                session.start_train()
                session.train_batch(fed.batch, count)
            else:
                session.test_batch(fed.batch, count)
        stepper = session.stepper if pass_type == PASS_TRAIN else session.tester
        self._machine._note(fed, pass_type, stepper.latest)

    def _next_batch(self, size: int) -> tuple[Fed, int] | None:
        wanted = size_of("Trainer", size, 1)
        self._data = self._data or Data(self._config, is_train=True)
        self._samples = self._samples or self._data.source.batches(1)
        samples, weight = [], 0
        while weight < wanted and (more := next(self._samples, None)) is not None:
            samples += more[0]
            weight += more[1]
        batch = self._data.convert(samples)
        return None if batch is None else (Fed(batch, len(samples)), max(weight, 1))


def _shape_of(model: ModelConfig) -> object:
    shapes = [(parameter.name, parameter.dims) for parameter in model.parameters]
    return model.input_layer_names, model.output_layer_names, shapes
