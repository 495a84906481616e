"""Train a text classifier on WordNet's noun definitions.

A bidirectional LSTM learns to sort definitions into 26 classes, such as animal, food and feeling.
Every tenth definition is held out to test it.
"""

import argparse
import json
import math
import random
import re
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

import sampan as paddle
from sampan.cli import _wordnet
from sampan.cli._options import at_least
from sampan.cli._output import replacing
from sampan.cli._wordnet import CLASSES, Definition

if TYPE_CHECKING:
    from sampan.layer import Layer

__all__: list[str] = []

EMBEDDING_SIZE = 96
HIDDEN_SIZE = 96
DROPOUT = 0.2
BATCH_SIZE = 128
PASSES = 2
LEARNING_RATE = 5e-3
MIN_WORD_COUNT = 2  # rarer words share the id of "<unknown>"
SEED = 1

Sample = tuple[list[int], int]  # word ids, as many as there are, and a class


def classifier(vocabulary_size: int) -> "Layer":
    """Return the layer that gives each class's probability."""
    ids = paddle.layer.data(
        name="words", type=paddle.data_type.integer_value_sequence(vocabulary_size)
    )
    vectors = paddle.layer.embedding(input=ids, size=EMBEDDING_SIZE)
    states = paddle.networks.bidirectional_lstm(input=vectors, size=HIDDEN_SIZE, return_seq=True)
    summary = paddle.layer.pooling(input=states, pooling_type=paddle.pooling.Max())
    summary = paddle.layer.dropout(input=summary, dropout_rate=DROPOUT)
    return paddle.layer.fc(input=summary, size=len(CLASSES), act=paddle.activation.Softmax())


def train(scores: "Layer", samples: list[Sample], passes: int) -> "paddle.parameters.Parameters":
    """Fit the classifier, with a learning rate that falls in a straight line to zero."""
    label = paddle.layer.data(name="label", type=paddle.data_type.integer_value(len(CLASSES)))
    cost = paddle.layer.classification_cost(input=scores, label=label)
    parameters = paddle.parameters.create(cost)
    optimizer = paddle.optimizer.Adam(
        learning_rate=LEARNING_RATE,
        learning_rate_schedule="linear",
        learning_rate_decay_a=LEARNING_RATE / (passes * len(samples)),
        learning_rate_decay_b=0.0,
    )
    trainer = paddle.trainer.SGD(cost=cost, parameters=parameters, update_equation=optimizer)
    reader = paddle.batch(paddle.reader.shuffle(lambda: samples, len(samples)), BATCH_SIZE)

    batches = passes * math.ceil(len(samples) / BATCH_SIZE)
    with tqdm(total=batches, desc="Training", unit="batch", disable=None) as bar:

        def on_event(event: object) -> None:
            if isinstance(event, paddle.event.EndIteration):
                bar.set_postfix(cost=f"{event.cost:.3f}", refresh=False)
                bar.update()
            elif isinstance(event, paddle.event.EndPass):
                accuracy = 1 - event.metrics["classification_error_evaluator"]
                bar.write(f"Pass {event.pass_id + 1} of {passes}: {accuracy:.1%} right in training")

        trainer.train(reader, num_passes=passes, event_handler=on_event, feeding=["words", "label"])
    return parameters


def predict(
    scores: "Layer", parameters: "paddle.parameters.Parameters", samples: list[Sample]
) -> list[int]:
    """Return the likeliest class of each sample."""
    model = paddle.inference.Inference(output_layer=scores, parameters=parameters)
    guesses: list[int] = []
    for batch in paddle.batch(lambda: samples, BATCH_SIZE)():
        guesses += [int(row.argmax()) for row in model.infer(input=batch)]
    return guesses


def words(text: str) -> list[str]:
    """Split a definition into lower-case words."""
    return re.findall(r"\w+", text.lower())


def make_vocabulary(definitions: list[Definition]) -> dict[str, int]:
    """Number the words, commonest first."""
    counts = Counter(word for text, _ in definitions for word in words(text))
    known = [word for word, count in counts.most_common() if count >= MIN_WORD_COUNT]
    return {word: index for index, word in enumerate(["<unknown>", *known])}


def encode(definitions: list[Definition], vocabulary: dict[str, int]) -> list[Sample]:
    """Turn definitions into samples. They need no padding."""
    return [([vocabulary.get(w, 0) for w in words(text)], label) for text, label in definitions]


def report(training: list[Definition], held_out: list[Definition], guesses: list[int]) -> None:
    """Print the accuracy beside that of the simplest rule, and some predictions."""
    results = list(zip(held_out, guesses, strict=True))
    accuracy = sum(truth.label == guess for truth, guess in results) / len(results)
    commonest = Counter(label for _, label in training).most_common(1)[0][0]
    baseline = sum(label == commonest for _, label in held_out) / len(held_out)
    print(f'Held-out accuracy: {accuracy:.1%} (always "{CLASSES[commonest]}": {baseline:.1%})')
    print(f"\n  {'predicted':15}{'actual':15}definition")
    for (text, label), guess in random.sample(results, min(8, len(results))):
        shown = text if len(text) <= 66 else text[:63] + "..."
        print(f"  {CLASSES[guess]:15}{CLASSES[label]:15}{shown}")


def run(options: argparse.Namespace) -> None:
    """Read the data, train, test and save."""
    definitions = _wordnet.load(options.wordnet)
    if options.limit and options.limit < len(definitions):
        # The file is sorted by class, so even steps keep each class's share.
        steps = range(options.limit)
        definitions = [definitions[i * len(definitions) // options.limit] for i in steps]
    held_out = definitions[::10]
    training = [definition for i, definition in enumerate(definitions) if i % 10]
    vocabulary = make_vocabulary(training)
    print(
        f"{len(training):,} definitions to learn from, {len(held_out):,} held out, "
        f"{len(vocabulary):,} words"
    )

    random.seed(SEED)
    paddle.init(seed=SEED)
    with (
        paddle.scope(),
        replacing(options.output) as archive,
        replacing(names_path := options.output.with_suffix(".vocabulary.json")) as names,
    ):
        scores = classifier(len(vocabulary))
        samples = encode(training, vocabulary)
        start = time.perf_counter()
        parameters = train(scores, samples, options.passes)
        print(f"Trained in {time.perf_counter() - start:.1f} s")
        report(training, held_out, predict(scores, parameters, encode(held_out, vocabulary)))
        parameters.to_tar(archive)
        names.write(json.dumps({"classes": CLASSES, "words": list(vocabulary)}).encode())
    print(f"\nSaved the parameters in {options.output} and the vocabulary in {names_path}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `sampan demo`."""
    parser.add_argument(
        "--passes",
        type=at_least(1),
        default=PASSES,
        metavar="N",
        help="passes over the training data (default: %(default)s)",
    )
    parser.add_argument(
        "--limit",
        type=at_least(_wordnet.MIN_DEFINITIONS),
        metavar="N",
        help="use only N definitions, spread over the classes (default: all)",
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
        default="sampan-demo.tar",
        metavar="FILE",
        help="where to save the parameters; the vocabulary goes beside it (default: %(default)s)",
    )
