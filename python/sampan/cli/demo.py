"""Train a text classifier on WordNet's noun definitions, or on your own table.

A bidirectional LSTM learns to sort definitions into 26 classes, such as animal, food and feeling.
Given a FILE, it learns the classes of its texts instead. Every tenth text is held out to test it.
"""

import argparse
import math
import random
import shlex
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from sampan import activation, data_type, layer, networks, pooling
from sampan._base import files
from sampan._errors import ArgumentValueError
from sampan._formats import model_file
from sampan._graph.display import printable
from sampan._graph.names import scope
from sampan._model import Model
from sampan._runtime.flags import init
from sampan.cli import _labelled_table, _wordnet
from sampan.cli._options import at_least
from sampan.cli._output import require_writable
from sampan.cli._wordnet import Definition
from sampan.event import EndIteration, EndPass
from sampan.minibatch import batch
from sampan.optimizer import Adam
from sampan.parameters import Parameters, create
from sampan.reader import shuffle
from sampan.text import Vocabulary, tokenize
from sampan.trainer import SGD

__all__: list[str] = []

EMBEDDING_SIZE = 96
HIDDEN_SIZE = 96
DROPOUT = 0.2
BATCH_SIZE = 128
PASSES = 2
MIN_BATCHES = 100  # a small table gets more passes, to make up this many
LEARNING_RATE = 5e-3
MIN_WORD_COUNT = 2  # rarer words share the id of "<unk>"
SEED = 1
TOKENIZER = 2  # saved with a model, whose words fit only the tokenizer that made them

Sample = tuple[list[int], int]  # word ids, as many as there are, and a class


def classifier(vocabulary_size: int, class_count: int) -> layer.Layer:
    """Return the layer that gives each class's probability."""
    ids = layer.data(name="words", type=data_type.integer_value_sequence(vocabulary_size))
    vectors = layer.embedding(input=ids, size=EMBEDDING_SIZE)
    states = networks.bidirectional_lstm(input=vectors, size=HIDDEN_SIZE, return_seq=True)
    summary = layer.pooling(input=states, pooling_type=pooling.Max())
    summary = layer.dropout(input=summary, dropout_rate=DROPOUT)
    return layer.fc(input=summary, size=class_count, act=activation.Softmax())


def train(scores: layer.Layer, class_count: int, samples: list[Sample], passes: int) -> Parameters:
    """Fit the classifier, with a learning rate that falls in a straight line to zero."""
    label = layer.data(name="label", type=data_type.integer_value(class_count))
    cost = layer.classification_cost(input=scores, label=label)
    parameters = create(cost)
    optimizer = Adam(
        learning_rate=LEARNING_RATE,
        learning_rate_schedule="linear",
        learning_rate_decay_a=LEARNING_RATE / (passes * len(samples)),
        learning_rate_decay_b=0.0,
    )
    trainer = SGD(cost=cost, parameters=parameters, update_equation=optimizer)
    reader = batch(shuffle(lambda: samples, len(samples)), BATCH_SIZE)

    batches = passes * math.ceil(len(samples) / BATCH_SIZE)
    with tqdm(total=batches, desc="Training", unit="batch", disable=None) as bar:

        def on_event(event: object) -> None:
            if isinstance(event, EndIteration):
                bar.set_postfix(cost=f"{event.cost:.3f}", refresh=False)
                bar.update()
            elif isinstance(event, EndPass):
                accuracy = 1 - event.metrics["classification_error_evaluator"]
                bar.write(f"Pass {event.pass_id + 1} of {passes}: {accuracy:.1%} right in training")

        trainer.train(reader, num_passes=passes, event_handler=on_event, feeding=["words", "label"])
    return parameters


def words(text: str) -> list[str]:
    """Split a text into lower-case words."""
    return tokenize(text, punctuation=False)


def encode(definitions: list[Definition], vocabulary: Vocabulary) -> list[Sample]:
    """Turn labelled texts into samples. They need no padding."""
    return [(vocabulary.encode(words(text)), label) for text, label in definitions]


def report(
    classes: Sequence[str],
    training: list[Definition],
    held_out: list[Definition],
    guesses: list[int],
) -> None:
    """Print the accuracy beside that of the simplest rule, and some predictions."""
    results = list(zip(held_out, guesses, strict=True))
    accuracy = sum(truth.label == guess for truth, guess in results) / len(results)
    commonest = Counter(label for _, label in training).most_common(1)[0][0]
    baseline = sum(label == commonest for _, label in held_out) / len(held_out)
    classes = [printable(name) for name in classes]
    print(f'Held-out accuracy: {accuracy:.1%} (always "{classes[commonest]}": {baseline:.1%})')
    print(f"\n  {'predicted':15}{'actual':15}text")
    for (text, label), guess in random.sample(results, min(8, len(results))):
        text = printable(text)
        shown = text if len(text) <= 66 else text[:63] + "..."
        print(f"  {classes[guess]:14.14} {classes[label]:14.14} {shown}")


def load(options: argparse.Namespace) -> tuple[list[Definition], Sequence[str]]:
    """Return the labelled texts and the names of their classes."""
    if _labelled_table.is_requested(options):
        return _labelled_table.load(options)
    definitions = _wordnet.load(options.wordnet)
    if options.limit and options.limit < len(definitions):
        # The file is sorted by class, so even steps keep each class's share.
        steps = range(options.limit)
        definitions = [definitions[i * len(definitions) // options.limit] for i in steps]
    return definitions, _wordnet.CLASSES


def check_output(path: Path) -> None:
    """Refuse a place where the model cannot go, or where another kind of file is."""
    require_writable(path)
    if path.exists() and path.stat().st_size and not model_file.starts_as_safetensors(str(path)):
        raise ArgumentValueError(f"{path} exists and is not a model; name another with --output")


def run(options: argparse.Namespace) -> None:
    """Read the data, train, test and save."""
    definitions, classes = load(options)
    check_output(options.output)
    held_out = definitions[::10]
    training = [definition for i, definition in enumerate(definitions) if i % 10]
    vocabulary = Vocabulary.build((words(text) for text, _ in training), MIN_WORD_COUNT)
    enough = MIN_BATCHES // math.ceil(len(training) / BATCH_SIZE) if options.file else 0
    passes = options.passes or max(PASSES, enough)
    print(
        f"{len(training):,} {'rows' if options.file else 'definitions'} to learn from, "
        f"{len(held_out):,} held out, {len(vocabulary):,} words, {len(classes):,} classes"
    )

    random.seed(SEED)
    init(seed=SEED)
    with scope():
        scores = classifier(len(vocabulary), len(classes))
        samples = encode(training, vocabulary)
        start = time.perf_counter()
        parameters = train(scores, len(classes), samples, passes)
    print(f"Trained in {time.perf_counter() - start:.1f} s")
    names = {"words": list(vocabulary), "classes": classes, "text_column": options.text}
    model = Model(scores, parameters, metadata={**names, "tokenizer": TOKENIZER})
    guesses = model.predict(encode(held_out, vocabulary)).argmax(axis=1)
    report(classes, training, held_out, guesses.tolist())
    with files.keeping_old(str(options.output)) as copy:
        model.save(options.output)
    if copy and Path(copy).exists():
        print(f"\nThe model that was there is now {printable(copy)}", end="")
    shown = printable(shlex.quote(str(options.output)))
    print(f"\nSaved the model. To use it: sampan predict {shown} FILE")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `sampan demo`."""
    _labelled_table.add_arguments(parser)
    parser.add_argument(
        "--passes",
        type=at_least(1),
        metavar="N",
        help=f"passes over the training data (default: {PASSES}, or more for a small table)",
    )
    parser.add_argument(
        "--limit",
        type=at_least(_wordnet.MIN_DEFINITIONS),
        metavar="N",
        help="use only N texts, spread over the classes (default: all)",
    )
    parser.add_argument(
        "--wordnet",
        type=Path,
        metavar="PATH",
        help=f"data.noun or its folder (default: {_wordnet.INSTALLED} if present, else a download)",
    )
    parser.add_argument(
        "--output",
        type=Path,
        default="sampan-demo.sampan",
        metavar="FILE",
        help="where to save the model; one that is there is kept under a numbered name "
        "(default: %(default)s)",
    )
