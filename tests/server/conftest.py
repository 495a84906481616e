import contextlib
import threading

import pytest

from sampan import DataError, tasks
from sampan._server.messages import TEXT
from sampan._server.predict import Predictor
from servers import PATIENCE, serving
from tiny_encoders import Tiny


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
    root, rows = tmp_path_factory.mktemp("estimators"), range(40)
    texts = [f"a {('fine', 'poor')[n % 2]} boat" for n in rows]
    labels = [("good", "<b>bad</b>")[n % 2] for n in rows]
    table = {
        "age": [n + 0.5 for n in rows],
        "city": [("Hanoi", "Hue", "Oslo")[n % 3] for n in rows],
        "likes": [["tea", "jam", "saw"][: n % 4] for n in rows],
        "note": texts,
    }
    tokens, tags = ["Ann", "Lee", "visits", "Oslo"], ["B-PER", "I-PER", "O", "B-LOC"]
    items = [f"<b>{n * n % 13}</b>" for n in rows]
    for estimator in (
        tasks.TextClassifier(epochs=2).fit(texts, labels),
        tasks.TableClassifier(text=["note"], epochs=2).fit(table, labels),
        tasks.TableRegressor(text=["note"], epochs=2).fit(table, table["age"]),
        tasks.Tagger(epochs=20, validation=0).fit([tokens] * 4, [tags] * 4),
        tasks.Recommender(epochs=2).fit([n % 10 for n in rows], items),
    ):
        estimator.save(root / type(estimator).__name__)
    return root
