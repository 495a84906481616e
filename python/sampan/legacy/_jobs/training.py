"""The jobs that update a model: `train` and `time`."""

import contextlib
import itertools
import os
import threading
import time
from collections.abc import Generator, Iterator

from sampan._base.locks import FolderLock
from sampan._errors import DataError
from sampan.legacy._config.result import TrainerConfig
from sampan.legacy._jobs import folders, log
from sampan.legacy._jobs.data import Data, Sized
from sampan.legacy._jobs.flags import Flags
from sampan.legacy._jobs.session import Session

_WARM_UP_BATCHES = 10
_TIMED_BATCHES = 100  # unless test_period says


@contextlib.contextmanager
def _running(config: TrainerConfig, flags: Flags) -> Iterator[Session]:
    session = Session(config, flags)
    try:
        session.initialize()
        yield session
    except BaseException as error:
        session.finish_train(error)
        raise
    else:
        session.finish_train()
    finally:
        session.strategy.close()


def train(config: TrainerConfig, flags: Flags) -> None:
    """Train for `num_passes`, testing and saving after each."""
    with _running(config, flags) as session, contextlib.ExitStack() as stack:
        data = Data(config, is_train=True)
        if config.test_data_config is not None:
            session.test_data = Data(config, is_train=False)
        if session.strategy.rank == 0:
            folders.prepare(session.save_dir, session.model.description)
            lock = FolderLock(os.path.abspath(session.save_dir), "--save_dir")
            stack.callback(lock.close)
        for _ in range(flags.num_passes):
            session.start_pass()
            with data.batches() as batches:
                for batch, size in batches:
                    session.train_batch(batch, size)
            if not session.batches and flags.local:
                raise DataError(f"{data.source.title} gave no samples in pass {session.pass_id}")
            session.finish_pass()


def benchmark(config: TrainerConfig, flags: Flags) -> None:
    """Time updates on one batch, or with `feed_data` on fresh ones."""
    data = Data(config, is_train=True)
    with _running(config, flags) as session, contextlib.closing(_endless(data)) as fresh:
        first = next(fresh)
        if not flags.feed_data:
            fresh.close()
        batches = fresh if flags.feed_data else itertools.repeat(first)
        session.start_pass()
        for _ in range(_WARM_UP_BATCHES):
            session.train_batch(*first)
        times = []
        for batch, size in itertools.islice(batches, flags.test_period or _TIMED_BATCHES):
            start = time.perf_counter()
            session.train_batch(batch, size)
            times.append((time.perf_counter() - start) * 1000)
        figures = (
            f"total={sum(times):<10g} avg={sum(times) / len(times):<10g} "
            f"max={max(times):<10g} min={min(times):<10g} count={len(times):<10}"
        )
        log.info(f"Stat={'FwdBwd':30} {figures}")
        # Classic benchmark scripts take the average from the eighth word of the last line.
        log.info(f"Stat={'FwdBwd':30} TID={threading.get_native_id():<6} {figures}")


def _endless(data: Data) -> Generator[Sized, None, None]:
    while True:
        with data.batches() as batches:
            yield data.first_of(batches)
            yield from batches
