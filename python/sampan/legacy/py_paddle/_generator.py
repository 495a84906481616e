"""Beam search over a network that computes one step and carries its recurrent layers' state."""

# ruff: noqa: N802, N803

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._errors import DataError, ModelError, NumericError
from sampan._runtime import flags
from sampan._runtime.network import Network
from sampan._swig.arguments import Argument, Arguments
from sampan._swig.buffers import Buffers
from sampan._swig.matrix import Entries, Matrix
from sampan._swig.vectors import IVector, index_within, size_of
from sampan.data_type import DataType
from sampan.legacy._jobs.flags import Flags
from sampan.legacy.py_paddle import _batches

_WHO = "generateSequence"
_State = dict[str, NDArray[Any]]  # with a row for each path


class _Path(NamedTuple):
    score: float
    ids: tuple[int, ...]
    parent: int  # its row in the step that made it


class ISequenceResults:
    """The best sequences of a search, best first."""

    def __init__(self, paths: list[_Path], words: list[str]) -> None:
        self._paths, self._words = paths, words

    def getSize(self) -> int:
        """Return the number of sequences."""
        return len(self._paths)

    def getSequence(self, id: int) -> tuple[int, ...]:
        """Return a sequence's ids, with the end mark if it was reached."""
        return self._path(id).ids

    def getScore(self, id: int) -> float:
        """Return the sum of the logarithms of a sequence's probabilities."""
        return self._path(id).score

    def getSentence(self, id: int, split: bool = False) -> str:
        """Return a sequence's words. With `split`, a space follows each."""
        ids, count = self._path(id).ids, len(self._words)
        words = (self._words[index_within("getSentence", "word", i, count)] for i in ids)
        return "".join(word + " " * bool(split) for word in words)

    def _path(self, index: int) -> _Path:
        return self._paths[index_within("ISequenceResults", "sequence", index, len(self._paths))]


class SequenceGenerator:
    """Searches a network whose last input is the previous word and first output a `maxid_layer`."""

    def __init__(self, network: Network, buffers: Buffers) -> None:
        self._network, self._buffers = network, buffers
        choice = network.layers[network.description["outputs"][0]]
        if choice["type"] != "max_id":
            raise ModelError(
                f"asSequenceGenerator: the first output, {choice['name']!r}, must be a maxid_layer"
            )
        for layer in network.layers.values():
            if layer["type"] == "memory" or (layer.get("attrs") or {}).get("reverse"):
                raise ModelError(
                    f"asSequenceGenerator: layer {layer['name']!r} cannot keep its state from word "
                    "to word; only forward lstmemory, grumemory and recurrent layers can. For a "
                    "recurrent group, use beam_search"
                )
        self._request = _core.Request(choice["inputs"][:1], carries_state=True)
        self._words: list[str] = []
        self._begin = self._end = 0
        self._max_length, self._beam_size = 100, max(1, int(Flags().beam_size))

    def setDict(self, dict: Sequence[str]) -> None:
        """Give the word of each id."""
        self._words = list(dict)

    def setBos(self, bos: int) -> None:
        """Give the id that comes before the first word."""
        self._begin = size_of("setBos", bos)

    def setEos(self, eos: int) -> None:
        """Give the id that ends a sequence."""
        self._end = size_of("setEos", eos)

    def setMaxLength(self, maxlength: int) -> None:
        """Give the length at which a sequence ends in any case."""
        self._max_length = size_of("setMaxLength", maxlength, 1)

    def setBeamSize(self, beamSize: int) -> None:
        """Give the number of sequences to keep. -1 leaves it as it is: at first, `--beam_size`."""
        if beamSize != -1:
            self._beam_size = size_of("setBeamSize", beamSize, 1)

    def generateSequence(self, inArgs: Arguments) -> ISequenceResults:
        """Search, given one row for each input but the last."""
        _batches.require_arguments(_WHO, inArgs)
        if any(slot.rows() != 1 for slot in inArgs.slots):
            raise DataError(f"{_WHO}: every slot must hold one row, which each step sees")
        beam = self._beam_size
        live, done, state = [_Path(0.0, (), 0)], list[_Path](), _State()
        # Scores only fall, so no live path can overtake a full set of better results.
        while live and not (len(done) == beam and done[-1].score >= live[0].score):
            scores, state = self._step(inArgs, live, state)
            longer = [
                _Path(path.score + float(scores[row, word]), (*path.ids, word), row)
                for row, path in enumerate(live)
                for word in np.argsort(-scores[row], kind="stable")[:beam].tolist()
                if scores[row, word] > -np.inf
            ]
            done = _best(done + [path for path in longer if self._ends(path)], beam)
            live = _best([path for path in longer if not self._ends(path)], beam)
        return ISequenceResults(done, self._words)

    def _ends(self, path: _Path) -> bool:
        return path.ids[-1] == self._end or len(path.ids) >= self._max_length

    def _step(
        self, given: Arguments, live: list[_Path], state: _State
    ) -> tuple[NDArray[Any], _State]:
        """Run all paths as one batch. Return their next words' log probabilities, and states."""
        starts = IVector.create(np.arange(len(live) + 1))
        words = IVector.create([path.ids[-1] if path.ids else self._begin for path in live])
        slots = [_repeated(slot, starts) for slot in given.slots] + [
            Argument(ids=words, starts=starts)
        ]
        network = self._network
        inputs = network.description["inputs"]
        batch = _batches.feed(_WHO, _batches.holding(slots), inputs, network.layers).batch
        for name, rows in state.items():
            described = _core.InputSpec(name, DataType.Dense, 0, rows.shape[1], 0, 0)
            batch.add_column(described, [], rows[[path.parent for path in live]], ())
        with self._buffers.in_engine() as values:
            call = flags.next_inference()
            run = _core.Run.forward(network.core, self._request, batch, values, flags.seed(), call)
        value = run.outputs()[0].value
        assert value is not None
        probabilities = value.items().reshape(len(live), -1)
        if not ((probabilities >= 0) & (probabilities <= 1)).all():
            raise NumericError(f"{_WHO}: what the maxid_layer reads must be probabilities, 0 to 1")
        with np.errstate(divide="ignore"):
            scores = np.log(probabilities)
        last = run.last_state()
        return scores, {name: last[name].items().reshape(len(live), -1) for name in last}


def _best(paths: list[_Path], count: int) -> list[_Path]:
    return sorted(paths, key=lambda path: -path.score)[:count]


def _repeated(slot: Argument, starts: IVector) -> Argument:
    """Return a slot's one row as that many sequences of one step."""
    count = len(starts) - 1
    copy = dataclasses.replace(slot, starts=starts, inner_starts=None)
    if slot.ids is not None:
        copy.ids = IVector(np.tile(slot.ids._read(), count))
    if slot.value is None:
        return copy
    if isinstance(rows := slot.value._rows, Entries):
        values = None if rows.values is None else np.tile(rows.values, count)
        row_starts = np.arange(count + 1) * len(rows.columns)
        copy.value = Matrix(Entries(rows.width, row_starts, np.tile(rows.columns, count), values))
    else:
        copy.value = Matrix(np.tile(rows, (count, 1)))
    return copy
