import contextlib
import threading

import pytest

from sampan import DataError
from sampan._server.messages import TEXT
from sampan._server.predict import Predictor
from servers import PATIENCE, serving
from tiny_encoders import Tiny
from tiny_estimators import write_estimators


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(serving(*arguments, **options))


class Shouter(Predictor):
    """Gives texts in capitals, notes its batches, and stays in one with 'wait' until released."""

    kind, input, output, ranks = "shouter", TEXT, TEXT, True

    def __init__(self):
        self.batches, self.entered, self.released = [], threading.Event(), threading.Event()

    def outputs(self, inputs, top):
        self.batches.append(inputs)
        if "wait" in inputs:
            self.entered.set()
            assert self.released.wait(PATIENCE)
        if "bad" in inputs:
            raise DataError(f"text {inputs.index('bad')} is bad")
        if "bug" in inputs:
            raise KeyError("a secret")
        if "panic" in inputs:
            raise BaseException("a secret")
        return [str(text).upper()[:top] for text in inputs if text != "lost"]

    def occupy(self, client):
        """Return the connection of a request that the model is busy with."""
        connection = client.send("/predict", {"inputs": ["wait"]})
        assert self.entered.wait(PATIENCE)
        return connection


@pytest.fixture
def shouter(serve):
    model = Shouter()
    yield model
    model.released.set()  # before the servers stop


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    """The folders of tiny encoders, one of each kind."""
    root = tmp_path_factory.mktemp("encoders")
    Tiny(root / "embedder").add_modules(("Pooling", {"pooling_mode": "mean"}), ("Normalize", None))
    Tiny(root / "reranker", head="sequence", labels=["LABEL_0"])
    Tiny(root / "classifier", head="sequence", labels=["no", "maybe", "<b>yes</b>"])
    Tiny(root / "tagger", head="token")
    return root


@pytest.fixture(scope="session")
def estimators(tmp_path_factory):
    """The files of small estimators, named after their classes."""
    return write_estimators(tmp_path_factory.mktemp("estimators"))
