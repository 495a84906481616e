"""A network with its parameters."""

# ruff: noqa: N802, N803

import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sampan import _core
from sampan._base import files
from sampan._base.checks import check_type, wrong_type
from sampan._errors import ArgumentValueError, Error, ModelError
from sampan._formats.parameter_config import ParameterConfig
from sampan._graph.kinds import objective_of, require_costs
from sampan._graph.summary import ModelConfig
from sampan._runtime import flags
from sampan._runtime.network import Fields, Network, show
from sampan._step.latest_run import LatestRun
from sampan._swig.arguments import Argument, Arguments
from sampan._swig.buffers import PASS_GC, PASS_TEST, PASS_TRAIN, Buffers, Parameter
from sampan._swig.vectors import index_within
from sampan.legacy._config.network import require_fed_evaluators
from sampan.legacy._jobs import folders
from sampan.legacy._jobs.flags import Flags
from sampan.legacy.py_paddle import _batches
from sampan.legacy.py_paddle._evaluator import Evaluator
from sampan.legacy.py_paddle._generator import SequenceGenerator
from sampan.legacy.trainer.config_parser import parse_config
from sampan.topology import Topology

CREATE_MODE_NORMAL, CREATE_MODE_SGD_SPARSE_CPU_TRAINING, CREATE_MODE_TESTING = 0, 3, 4


class UpdateCallback:
    """May be subclassed to stand for a function as the callback of `backward`."""

    def apply(self, p: Parameter) -> None:
        """Receive a parameter whose gradient is complete."""


_Callback = Callable[[Parameter], object] | UpdateCallback | None


@dataclass
class _Latest:
    """The last forward pass, with what it takes to repeat it for other layers."""

    fed: _batches.Fed
    pass_type: int
    call: int
    results: dict[str, _core.LayerResult] = field(default_factory=dict)
    run: _core.Run | None = None
    trained: LatestRun | None = None  # in its place, if a Trainer ran the batch
    has_evaluators: bool = False
    has_gradients: bool = False  # until the backward pass


class GradientMachine:
    """Runs a network forward and backward. Slot i of its input feeds the config's i-th input."""

    def __init__(self, model: ModelConfig) -> None:
        self._model = model
        self._network = Network(json.loads(model._serialized))
        description = self._network.description
        self._costs = objective_of(description, self._network.layers)
        self._seed = flags.seed()
        values = _core.ParameterSet(self._seed)
        values.declare_all(self._network.core)
        configs = map(ParameterConfig.from_description, description["parameters"])
        self._buffers = Buffers(values, configs)
        self._parameters = {
            name: Parameter(self._buffers, name, i) for i, name in enumerate(self._buffers.configs)
        }
        self._latest: _Latest | None = None
        self._wanted: list[str] = []  # layers that were asked for once, which later passes keep
        self._evaluates = False  # until it does, nothing is computed for the evaluators
        self._calls = self._draws = 0

    @staticmethod
    def createFromConfigProto(
        protoObj: ModelConfig, createMode: int = CREATE_MODE_NORMAL, paramTypes: Iterable[int] = ()
    ) -> "GradientMachine":
        """Return a machine for a `model_config`. The other arguments are only hints of its use."""
        accepted = "a parsed config's model_config, or what layer.parse_network returns"
        check_type("GradientMachine", "the model", protoObj, ModelConfig, accepted)
        return GradientMachine(protoObj)

    createByModelConfig = createFromConfigProto  # noqa: N815

    @staticmethod
    def createByConfigProtoStr(
        protoStr: bytes | str, mode: int = CREATE_MODE_NORMAL, parameterTypes: Iterable[int] = ()
    ) -> "GradientMachine":
        """Return a machine for a serialised `model_config`."""
        return GradientMachine(Topology._load(protoStr).proto())

    @staticmethod
    def loadFromConfigFile(
        config_filename: files.Path, model_dir: files.Path | None = None
    ) -> "GradientMachine":
        """Return a config's machine with a folder's values; by default those beside the config."""
        path = files.path_name("loadFromConfigFile", config_filename)
        machine = GradientMachine(parse_config(path, "").model_config)
        machine.loadParameters(os.path.dirname(path) or "." if model_dir is None else model_dir)
        return machine

    def loadParameters(self, path: files.Path) -> None:
        """Take the values in a model folder."""
        folder = files.path_name("loadParameters", path)
        strategy = Flags().load_missing_parameter_strategy
        with self._buffers.in_engine() as values:
            folders.load(folder, self._network.description, values, strategy)

    def randParameters(self) -> None:
        """Draw every parameter's initial values, other ones at each call."""
        fresh = _core.ParameterSet((self._seed + self._draws) % 2**64)
        fresh.declare_all(self._network.core)
        self._draws += 1
        with self._buffers.in_engine() as values:
            for name in self._parameters:
                values.set(name, fresh.value(name))

    def getParameters(self) -> list[Parameter]:
        """Return the parameters, in order of creation."""
        return list(self._parameters.values())

    def getParameterSize(self) -> int:
        """Return the number of parameters."""
        return len(self._parameters)

    def getParameter(self, i: int) -> Parameter:
        """Return one of `getParameters()`."""
        return _one_of(self.getParameters(), i)

    def getNonStaticParameters(self) -> list[Parameter]:
        """Return the parameters that training changes."""
        return [one for one in self._parameters.values() if not one._config.is_static]

    def getNonStaticParameterSize(self) -> int:
        """Return the number of parameters that training changes."""
        return len(self.getNonStaticParameters())

    def getNonStaticParameter(self, i: int) -> Parameter:
        """Return one of `getNonStaticParameters()`."""
        return _one_of(self.getNonStaticParameters(), i)

    def start(self) -> None:
        """Do nothing: a machine is always ready."""

    def finish(self) -> None:
        """Do nothing: a machine is always ready."""

    def onPassEnd(self) -> None:
        """Do nothing: no layer counts passes."""

    def prefetch(self, inArgs: Arguments) -> None:
        """Do nothing: a machine holds its tables whole."""

    def forward(self, inArgs: Arguments, outArgs: Arguments, passType: int) -> None:
        """Run a batch, and give `outArgs` a slot for each output."""
        _batches.require_arguments("forward", outArgs)
        latest = self._forward(self._feed("forward", inArgs), passType, passType != PASS_TEST)
        self._move_statistics(latest)
        outArgs.slots = self._slots(self._network.description["outputs"])

    def forwardTest(self, inArgs: Arguments) -> list[Fields]:
        """Run a batch in test mode. Return `value`, `id` and `prob` of each output, or None."""
        self._forward(self._feed("forwardTest", inArgs), PASS_TEST, False)
        return list(map(_batches.fields_of, self._slots(self._network.description["outputs"])))

    def backward(self, callback: _Callback = None) -> None:
        """Add the last batch's gradients to the parameters', and show each to the callback."""
        self._report(self._gradients(), _function_of(callback))

    def forwardBackward(
        self, inArgs: Arguments, outArgs: Arguments, passType: int, callback: _Callback = None
    ) -> None:
        """Do `forward` and `backward`. A batch that is refused changes nothing."""
        _batches.require_arguments("forwardBackward", outArgs)
        function = _function_of(callback)
        latest = self._forward(self._feed("forwardBackward", inArgs), passType, True)
        gradients = self._gradients()
        self._move_statistics(latest)
        outArgs.slots = self._slots(self._network.description["outputs"])
        self._report(gradients, function)

    def getLayerOutputs(self, layerNames: str | Iterable[str]) -> dict[str, Fields]:
        """Return `value`, `id` and `prob` of any layers in the last batch, by name."""
        names = [layerNames] if isinstance(layerNames, str) else list(layerNames)
        return dict(zip(names, map(_batches.fields_of, self._slots(names)), strict=True))

    def getLayerOutput(self, layerName: str) -> Arguments:
        """Return any layer's output in the last batch, as one slot."""
        return _batches.holding(self._slots([layerName]))

    def makeEvaluator(self) -> Evaluator:
        """Return fresh counts for the network's evaluators."""
        require_fed_evaluators(self._network.description)
        self._evaluates = True
        return Evaluator(self._network)

    def eval(self, evaluator: Evaluator) -> None:
        """Count the last batch."""
        if not isinstance(evaluator, Evaluator) or evaluator._network is not self._network:
            raise ArgumentValueError(
                "eval: the evaluator must be from this machine's makeEvaluator"
            )
        latest = self._last_pass("eval")
        run = latest.run if latest.has_evaluators else None
        evaluator._add(run or self._run(latest, [], True), latest.fed.samples)

    def asSequenceGenerator(
        self,
        dict: Sequence[str] = (),
        begin_id: int = 0,
        end_id: int = 0,
        max_length: int = 100,
        beam_size: int = -1,
    ) -> SequenceGenerator:
        """Return a beam search over this network, which computes one step of a sequence."""
        generator = SequenceGenerator(self._network, self._buffers)
        generator.setDict(dict)
        generator.setBos(begin_id)
        generator.setEos(end_id)
        generator.setMaxLength(max_length)
        generator.setBeamSize(beam_size)
        return generator

    def _feed(self, who: str, arguments: Arguments) -> _batches.Fed:
        network = self._network
        return _batches.feed(who, arguments, network.description["inputs"], network.layers)

    def _forget_latest(self) -> None:
        self._latest = None

    def _note(self, fed: _batches.Fed, pass_type: int, trained: LatestRun) -> None:
        """Make the batch that a `Trainer` has just run the last pass."""
        self._latest = _Latest(fed, pass_type, self._calls, trained=trained)

    def _forward(self, fed: _batches.Fed, pass_type: int, gradients: bool) -> _Latest:
        if pass_type not in (PASS_TRAIN, PASS_TEST, PASS_GC):
            raise ArgumentValueError(
                f"passType is {pass_type!r}, but must be PASS_TRAIN, PASS_TEST or PASS_GC"
            )
        self._latest = None  # its memory can serve the new pass
        self._calls += 1
        # A gradient check needs the same random numbers each time.
        latest = _Latest(fed, pass_type, 0 if pass_type == PASS_GC else self._calls)
        costs = self._costs if gradients else []
        names = [*self._network.description["outputs"], *costs, *self._wanted]
        latest.run = self._run(latest, names, self._evaluates, gradients)
        latest.has_evaluators, latest.has_gradients = self._evaluates, gradients
        show(latest.run.messages())
        self._latest = latest
        return latest

    def _run(
        self, latest: _Latest, names: list[str], evaluators: bool = False, gradients: bool = False
    ) -> _core.Run:
        names = list(dict.fromkeys(names))
        training, costs = latest.pass_type != PASS_TEST, self._costs if gradients else []
        request = _core.Request(names, training, evaluators, gradients, costs=costs)
        with self._buffers.in_engine() as values:
            network, batch = self._network.core, latest.fed.batch
            run = _core.Run.forward(network, request, batch, values, self._seed, latest.call)
        latest.results.update(zip(names, run.outputs(), strict=True))
        return run

    def _move_statistics(self, latest: _Latest) -> None:
        if latest.pass_type == PASS_TRAIN and latest.run is not None:
            with self._buffers.in_engine() as values:
                latest.run.move_statistics(values)

    def _gradients(self) -> list[tuple[str, _core.Value]]:
        latest = self._last_pass("backward")
        if latest.run is None or not latest.has_gradients:
            raise Error("backward must follow a forward with PASS_TRAIN or PASS_GC, and only once")
        require_costs(self._costs, self._network.description["outputs"])
        latest.has_gradients = False
        shown = len(latest.run.messages()[0])
        gradients = latest.run.backward()
        lines, warnings = latest.run.messages()
        show((lines[shown:], warnings))
        return gradients

    def _report(
        self, gradients: list[tuple[str, _core.Value]], function: Callable[[Parameter], object]
    ) -> None:
        for name, gradient in gradients:
            self._buffers.add_gradient(name, gradient)
        # One that no cost depends on is complete too, and may have decay or momentum to follow.
        names = [name for name, _ in gradients]
        for name in dict.fromkeys(names + [p.getName() for p in self.getNonStaticParameters()]):
            function(self._parameters[name])

    def _slots(self, names: list[str]) -> list[Argument]:
        for name in names:
            if name not in self._network.layers:
                raise ModelError(
                    f"there is no layer {name!r}; the layers are {', '.join(self._network.layers)}"
                )
        latest = self._last_pass("getLayerOutputs")
        if latest.trained is not None:
            latest.results = latest.trained.results(names)
        if missing := [name for name in names if name not in latest.results]:
            self._run(latest, missing)
            self._wanted += missing
        return _batches.slots_of(self._network, ((name, latest.results[name]) for name in names))

    def _last_pass(self, who: str) -> _Latest:
        if self._latest is None:
            raise Error(f"{who} needs a forward pass before it")
        return self._latest


def _one_of(parameters: list[Parameter], index: int) -> Parameter:
    return parameters[index_within("GradientMachine", "parameter", index, len(parameters))]


def _function_of(callback: Any) -> Callable[[Parameter], object]:
    if callback is None or isinstance(callback, UpdateCallback):
        return (callback or UpdateCallback()).apply
    if not callable(callback):
        raise wrong_type("GradientMachine", "callback", callback, "a function of a Parameter")
    function: Callable[[Parameter], object] = callback
    return function
