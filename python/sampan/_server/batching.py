"""Runs the requests that wait together as one batch, on one thread."""

import asyncio
import collections
import itertools
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from sampan._errors import DataError, Error

# Gives an output for each input, which must not depend on the other inputs.
Function = Callable[[list[Any]], list[Any]]

# A long request is queued one slice at a time, so that short ones get their turn in between. Bytes
# of JSON stand for work. A batch takes slices until it has reached one of these sizes itself.
SLICE_INPUTS = 512
SLICE_BYTES = 16_384

_INPUT_NUMBER = re.compile(r"\b(input|row|sample|text|user) (\d+)")


class _Slice(NamedTuple):
    function: Function
    inputs: list[Any]
    size: float
    outcome: "asyncio.Future[list[Any] | Exception]"


class Batcher:
    """The queue in front of the model. A batch starts as soon as the one before it has ended.

    Args:
        on_batch: Is told the number of inputs in each batch.
    """

    def __init__(self, on_batch: Callable[[int], None]) -> None:
        self._on_batch = on_batch
        self._waiting: collections.deque[_Slice] = collections.deque()
        self._thread = ThreadPoolExecutor(1, "sampan-serve")

    async def run(self, function: Function, inputs: list[Any], size: int) -> list[Any]:
        """Return the outputs of a request of `size` bytes, or raise what its own inputs raise."""
        loop, each = asyncio.get_running_loop(), size / max(len(inputs), 1)
        count = min(int(SLICE_BYTES / each) + 1, SLICE_INPUTS)
        outputs: list[Any] = []
        for first in range(0, len(inputs), count):
            part = inputs[first : first + count]
            waiting = _Slice(function, part, each * len(part), loop.create_future())
            self._waiting.append(waiting)
            self._thread.submit(self._run_batch, loop)
            if isinstance(outcome := await waiting.outcome, Exception):
                raise _renumbered(outcome, first)
            outputs += outcome
        return outputs

    def _run_batch(self, loop: asyncio.AbstractEventLoop) -> None:
        if batch := self._take():
            self._on_batch(sum(len(one.inputs) for one in batch))
            loop.call_soon_threadsafe(_deliver, batch, _outcomes(batch))

    def _take(self) -> list[_Slice]:
        """Remove the oldest slice, and those behind it that have the same function."""
        batch: list[_Slice] = []
        others, count, size = [], 0, 0.0
        while self._waiting and count < SLICE_INPUTS and size < SLICE_BYTES:
            if (one := self._waiting.popleft()).outcome.cancelled():
                continue
            if batch and one.function != batch[0].function:
                others.append(one)
            else:
                batch.append(one)
                count, size = count + len(one.inputs), size + one.size
        self._waiting.extendleft(reversed(others))
        return batch


def _outcomes(batch: list[_Slice]) -> list[list[Any] | Exception]:
    """Return each slice's outputs or error. A failing batch is halved until the fault is alone."""
    try:
        inputs = [item for one in batch for item in one.inputs]
        if len(outputs := batch[0].function(inputs)) != len(inputs):  # clients would get others'
            raise RuntimeError(f"the model gave {len(outputs)} outputs for {len(inputs)} inputs")
        ends = itertools.accumulate((len(one.inputs) for one in batch), initial=0)
        return [outputs[start:end] for start, end in itertools.pairwise(ends)]
    except BaseException as error:  # a panic in the tokenizer's Rust is no Exception
        if len(batch) == 1:
            return [error if isinstance(error, Exception) else RuntimeError(repr(error))]
    half = len(batch) // 2
    return _outcomes(batch[:half]) + _outcomes(batch[half:])


def _deliver(batch: list[_Slice], outcomes: list[list[Any] | Exception]) -> None:
    for one, outcome in zip(batch, outcomes, strict=True):
        if not one.outcome.cancelled():
            one.outcome.set_result(outcome)


def _renumbered(error: Exception, first: int) -> Exception:
    """Make a message count inputs from the start of the request, and not of its slice."""
    if not first or not isinstance(error, Error):
        return error
    return DataError(_INPUT_NUMBER.sub(lambda m: f"{m[1]} {first + int(m[2])}", str(error), 1))
