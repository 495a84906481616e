"""The two ways in which a tagger reads tokens: as words and characters, or through an encoder."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sampan import activation, attr, data_type, layer, networks, op, optimizer, pooling
from sampan._base.checks import integer
from sampan._errors import ModelError
from sampan._feed.ragged import Ragged
from sampan.layer import Layer
from sampan.pretrained import Encoder
from sampan.pretrained._tokenizer import Tokenizer
from sampan.tasks._estimator import Record
from sampan.text import Vocabulary, _normalized

Columns = dict[str, Any]
Random = np.random.Generator | None  # given in training
# Gives the columns of some sentences, whose tokens are numbers in a list of distinct tokens.
ColumnsOf = Callable[[Ragged, Random], Columns]

MOST_WORDS, MOST_CHARACTERS = 200_000, 10_000
WORD_SIZE, CHARACTER_SIZE, FILTERS, STATE_SIZE = 96, 24, 128, 128
WINDOW = 5  # characters
END_CHARACTERS = 10  # that are read at each end of a longer word
DROPOUT = 0.4
PREDICTED_WORDS = 1000
LANGUAGE_MODEL_WEIGHT = 0.1
RATE_TIMES_WIDTH = 5e-5 * 768  # BERT's usual rate; a narrower encoder takes a higher one
MOST_PIECES = 16  # of one word

_TO_WORDS = layer.AggregateLevel.TO_SEQUENCE
_UNKNOWN, _EDGE = range(2)  # ids of words and of characters
_DIGIT = re.compile(r"\d")


def _word(token: str) -> str:
    return _DIGIT.sub("0", _normalized(token).lower())


def _nested(inner: Ragged, sentences: Ragged) -> Ragged:
    return Ragged(inner.values, (*sentences.offsets, *inner.offsets))


class WordsAndCharacters(NamedTuple):
    """A convolution over each word's characters, its embedding, and two bidirectional LSTMs.

    Tokens are normalised as by `text.tokenize`, so those of `spans` match those of training.
    """

    words: Vocabulary
    characters: Vocabulary
    counts: NDArray[Any] | None = None  # of the words in the training data

    @classmethod
    def of(cls, token_lists: Sequence[Sequence[str]]) -> "WordsAndCharacters":
        """Take the vocabularies from the training data."""
        counts: Counter[str] = Counter()
        tokens = Counter(itertools.chain.from_iterable(token_lists))
        for token, count in tokens.items():
            counts[_word(token)] += count
        specials = ["<unk>", "<Edge>"]  # no word has a capital
        kept = [word for word, _ in counts.most_common(MOST_WORDS) if word not in specials]
        spellings = map(list, map(_normalized, tokens))
        characters = Vocabulary.build(spellings, 2, MOST_CHARACTERS, specials=specials)
        return cls(
            Vocabulary(specials + kept), characters, np.array([1, 1, *map(counts.get, kept)])
        )

    def to_json(self) -> Record:
        """Return what `from_json` takes."""
        return {"words": list(self.words), "characters": list(self.characters)}

    @classmethod
    def from_json(cls, saved: Record) -> "WordsAndCharacters":
        """Return what was saved, for prediction."""
        return cls(Vocabulary(saved["words"]), Vocabulary(saved["characters"]))

    def for_prediction(self) -> "WordsAndCharacters":
        """Drop what only training needs."""
        return self._replace(counts=None)

    def network(self) -> tuple[Layer, list[Layer]]:
        """Return each token's features, and further costs.

        Those train the first LSTMs to predict the neighbouring words, which teaches them more about
        the language than the tags alone do (Rei, 2017).
        """
        words = layer.data("words", data_type.integer_value_sequence(len(self.words)))
        spelling = data_type.integer_value_sub_sequence(len(self.characters))
        characters = layer.embedding(
            layer.data("characters", spelling), CHARACTER_SIZE, param_attr=attr.Param(initial_std=1)
        )
        windows = layer.mixed(
            input=layer.context_projection(characters, WINDOW, padding_attr=False)
        )
        filtered = layer.fc(windows, FILTERS, activation.Linear())
        spelt = op.tanh(layer.pooling(filtered, pooling.Max(), agg_level=_TO_WORDS) * 0.5)
        table = attr.Param(initial_std=0.1, sparse_update=True, learning_rate=3)
        x = layer.concat([layer.embedding(words, WORD_SIZE, param_attr=table), spelt])
        x = op.dropout(x, DROPOUT)
        directions = [networks.simple_lstm(x, STATE_SIZE, reverse=way) for way in (False, True)]
        costs = []
        for name, states in zip(("next", "previous"), directions, strict=True):
            neighbours = layer.data(name, data_type.integer_value_sequence(PREDICTED_WORDS))
            logits = layer.fc(states, PREDICTED_WORDS, activation.Linear())
            costs.append(op.cross_entropy(logits, neighbours) * LANGUAGE_MODEL_WEIGHT)
        x = op.dropout(layer.concat(directions), DROPOUT)
        x = x + networks.bidirectional_lstm(x, STATE_SIZE, return_seq=True)
        return op.dropout(x, DROPOUT), costs

    def prepare(self, tokens: list[str], sentences: Ragged) -> tuple[Ragged, ColumnsOf]:
        """Return the sentences as the network takes them, which is whole, and their columns."""
        ids = np.array(self.words.encode(map(_word, tokens)), np.int64)
        # The edges keep a window from seeing the neighbouring words.
        edge, most = [_EDGE] * (WINDOW // 2), END_CHARACTERS
        ends = (token[:most] + token[most:][-most:] for token in map(_normalized, tokens))
        spellings = Ragged.from_lists(
            [edge + self.characters.encode(iter(one)) + edge for one in ends]
        )

        def columns(chosen: Ragged, random: Random) -> Columns:
            words = ids[chosen.values]
            common = np.where(words < PREDICTED_WORDS, words, _UNKNOWN)
            following, previous = np.roll(common, -1), np.roll(common, 1)
            following[chosen.offsets[0][1:] - 1] = previous[chosen.offsets[0][:-1]] = _EDGE
            # Rare words stand in for unseen ones.
            if random is not None and self.counts is not None:
                words[random.random(len(words)) < 1 / (1 + self.counts[words])] = _UNKNOWN
            flat = {"words": words, "next": following, "previous": previous}
            found = {name: Ragged(values, chosen.offsets) for name, values in flat.items()}
            return found | {"characters": _nested(spellings[chosen.values], chosen)}

        return sentences, columns

    def default_batch_size(self, sentences: int) -> int:
        """A small set needs more updates from each epoch."""
        return 16 if sentences < 2000 else 32

    def default_epochs(self, batches: int) -> int:
        """Enough for 5,000 updates, within 5 to 60; fewer where they would pass 60,000."""
        return max(min(5, 60_000 // batches), min(math.ceil(5000 / batches), 60), 1)

    def rule(self, schedule: Callable[[int], float]) -> tuple[optimizer.Optimizer, float]:
        """Return the optimizer, and the factor on its rate for the layers after the features."""
        rate = 4e-3
        adam = optimizer.Adam(
            lazy=True, clip_norm=5.0, learning_rate_schedule=lambda update: rate * schedule(update)
        )
        return adam, 1


class WordPieces(NamedTuple):
    """An encoder's states, averaged over each word's pieces."""

    tokenizer: Tokenizer
    max_length: int
    encoder: Encoder | None = None  # for training

    @classmethod
    def of(cls, encoder: Encoder) -> "WordPieces":
        """Take an encoder's tokenizer."""
        return cls(encoder._tokenizer, encoder._config.max_length, encoder)

    def to_json(self) -> Record:
        """Return what `from_json` takes."""
        return {"tokenizer": self.tokenizer.to_json(), "max_length": self.max_length}

    @classmethod
    def from_json(cls, saved: Record) -> "WordPieces":
        """Return what was saved, for prediction."""
        max_length = integer("Tagger", "max_length", saved["max_length"], 1, 2**31)
        return cls(Tokenizer.from_json(saved["tokenizer"]), max_length)

    def for_prediction(self) -> "WordPieces":
        """Drop what only training needs."""
        return self._replace(encoder=None)

    def network(self) -> tuple[Layer, list[Layer]]:
        """Return each token's features, and no further costs."""
        assert self.encoder is not None
        ids = layer.data("ids", data_type.integer_value_sequence(self.encoder.vocabulary_size))
        shares = layer.data("shares", data_type.dense_vector_sub_sequence(1))
        states = shares * self.encoder.layer(ids, sparse_update=True)
        return op.dropout(layer.pooling(states, pooling.Sum(), agg_level=_TO_WORDS), 0.1), []

    def prepare(self, tokens: list[str], sentences: Ragged) -> tuple[Ragged, ColumnsOf]:
        """Return the sentences, cut into parts that the encoder has room for, and their columns."""
        before, words, after = self.tokenizer.encode_words("Tagger", tokens)
        if (room := self.max_length - len(before) - len(after)) < 1:
            raise ModelError(
                "Tagger: the encoder's prompt and special tokens fill all of its "
                f"{self.max_length} positions"
            )
        pieces = [word[: min(MOST_PIECES, room)] for word in words]
        sizes = np.array(list(map(len, pieces)), np.int64)

        def columns(chosen: Ragged, _random: Random) -> Columns:
            ids, shares = [], []
            for sentence in chosen.to_lists():
                own = [pieces[token] for token in sentence]
                ids.append([*before, *itertools.chain.from_iterable(own), *after])
                # The special tokens join the first and the last word, with no share in them.
                parts = [[1 / max(len(word), 1)] * len(word) for word in own]
                parts[0] = [0.0] * len(before) + parts[0]
                parts[-1] = parts[-1] + [0.0] * len(after)
                shares += parts
            values = np.fromiter(itertools.chain.from_iterable(shares), np.float32)[:, None]
            inner = Ragged(values, [np.cumsum([0, *map(len, shares)])])
            return {"ids": Ragged.from_lists(ids), "shares": _nested(inner, chosen)}

        totals = np.concatenate([[0], np.cumsum(sizes[sentences.values])])
        return Ragged(sentences.values, [[0, *_cuts(sentences, totals, room)]]), columns

    def default_batch_size(self, sentences: int) -> int:
        """A small set needs more updates from each epoch."""
        return 8 if sentences < 2000 else 16

    def default_epochs(self, batches: int) -> int:
        """Three; more to reach 400 updates, and fewer where they would pass 30,000."""
        return max(min(3, 30_000 // batches), min(math.ceil(400 / batches), 30), 1)

    def rule(self, schedule: Callable[[int], float]) -> tuple[optimizer.Optimizer, float]:
        """Return the optimizer, and the factor on its rate for the layers after the features."""
        assert self.encoder is not None
        rate = RATE_TIMES_WIDTH / self.encoder._config.size
        adam = optimizer.AdamW(
            clip_norm=1.0, learning_rate_schedule=lambda update: rate * schedule(update)
        )
        return adam, 20


def _cuts(sentences: Ragged, totals: NDArray[Any], room: int) -> Iterator[int]:
    """Yield the end of each part. `totals` counts the pieces before each token."""
    for start, end in itertools.pairwise(sentences.offsets[0].tolist()):
        cut = start
        while cut < end:
            cut = min(int(np.searchsorted(totals, totals[cut] + room, "right")) - 1, end)
            yield cut
