"""TextClassifier and TableClassifier with their default settings, each beside scikit-learn.

A rival is tried with several settings, and is credited with its best figure on the test rows.
Sampan is level if it is ahead, or behind by less than the standard error of the difference. The
exit status is 1 if it is not, or if it misses a stated goal.

SAMPAN_DATA names the folder with rt_polarity/sentence_polarity.zip, movie_reviews/movie_reviews.zip
and criteo/train-10k.txt.xz.
"""

import argparse
import functools
import os
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score
from sklearn.model_selection import KFold, train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from sampan.cli import _wordnet
from sampan.tasks import TableClassifier, TextClassifier

DATA = Path(os.environ.get("SAMPAN_DATA", "data"))
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ENCODER_GOAL = 0.77
NUMBERS = [f"n{i}" for i in range(13)]
CATEGORIES = [f"c{i}" for i in range(26)]

macro_f1 = functools.partial(f1_score, average="macro")


def polarity():
    with zipfile.ZipFile(DATA / "rt_polarity/sentence_polarity.zip") as archive:
        rows = [
            (line.decode(), label)
            for label in ("pos", "neg")
            for line in archive.read(f"sentence_polarity/rt-polarity.{label}").splitlines()
        ]
    return pd.DataFrame(rows, columns=["text", "label"])


def reviews():
    with zipfile.ZipFile(DATA / "movie_reviews/movie_reviews.zip") as archive:
        names = [Path(name) for name in archive.namelist() if "/cv" in name]
        rows = [(archive.read(str(name)).decode(), name.parent.name) for name in names]
    return pd.DataFrame(rows, columns=["text", "label"])


def criteo():
    names = ["label", *NUMBERS, *CATEGORIES]
    types = dict.fromkeys(CATEGORIES, str)
    return pd.read_csv(DATA / "criteo/train-10k.txt.xz", sep="\t", names=names, dtype=types)


def folds(table, seed):
    splits = KFold(5, shuffle=True, random_state=seed).split(table)
    return [(table.iloc[train], table.iloc[test]) for train, test in splits]


def with_tf_idf(train, test, **settings):
    """Return the predictions for each setting."""
    found = {}
    for longest in 1, 2:
        vectorizer = TfidfVectorizer(ngram_range=(1, longest), sublinear_tf=True)
        rows, held = vectorizer.fit_transform(train.text), vectorizer.transform(test.text)
        for c in 1, 10, 100:
            model = LogisticRegression(
                C=c, solver="liblinear", dual=True, max_iter=1000, **settings
            )
            predicted = OneVsRestClassifier(model).fit(rows, train.label).predict(held)
            found[f"n-grams up to {longest}, C={c}"] = predicted
    return found


def with_one_hot(train, test):
    """Return the probabilities for each setting. Counts are given as logarithms, and in bins."""

    def logs(table):
        return np.log2(2 + table.fillna(-1).clip(lower=-1))

    encoder = functools.partial(OneHotEncoder, handle_unknown="ignore")
    features = make_column_transformer(
        (make_pipeline(FunctionTransformer(logs), StandardScaler()), NUMBERS),
        (make_pipeline(FunctionTransformer(lambda x: logs(x).astype(int)), encoder()), NUMBERS),
        (encoder(), CATEGORIES),
    )
    rows, held = features.fit_transform(train), features.transform(test)
    models = (LogisticRegression(C=c, solver="liblinear") for c in (0.01, 0.03, 0.1, 0.3, 1))
    return {f"C={one.C}": one.fit(rows, train.label).predict_proba(held)[:, 1] for one in models}


def classify(train, test, **settings):
    return TextClassifier(**settings).fit(train.text, train.label).predict(test.text)


def compare(title, metric, splits, ours, rival, goal=0):
    """Print the figures on the test rows of all splits together. Tell whether Sampan is level."""
    labels = np.concatenate([test.label for _, test in splits])
    start = time.process_time()
    found = np.concatenate([ours(*split) for split in splits])
    seconds = (time.process_time() - start) / len(splits)
    results = [rival(*split) for split in splits]
    rivals = {name: np.concatenate([one[name] for one in results]) for name in results[0]}
    if found.dtype.kind != "f":  # the metrics are much faster on ids
        classes = pd.Index(np.unique(labels))
        labels, found = classes.get_indexer(labels), classes.get_indexer(found)
        rivals = {name: classes.get_indexer(one) for name, one in rivals.items()}
    best = max(rivals, key=lambda name: metric(labels, rivals[name]))
    score, other = metric(labels, found), metric(labels, rivals[best])
    draws = np.random.default_rng(0).integers(len(labels), size=(100, len(labels)))
    error = np.std(
        [metric(labels[i], found[i]) - metric(labels[i], rivals[best][i]) for i in draws]
    )
    is_level = score >= max(other - error, goal)
    print(
        f"{title}: Sampan {score:.4f} in {seconds:.1f} s of CPU time; scikit-learn {other:.4f} "
        f"({best}); difference {score - other:+.4f} ± {error:.4f}{'' if is_level else '; MISSED'}",
        flush=True,
    )
    return is_level


def sentences(seed):
    splits = folds(polarity(), seed)
    return compare("Sentences, accuracy", accuracy_score, splits, classify, with_tf_idf)


def documents(seed):
    splits = folds(reviews(), seed)
    return compare("Whole reviews, accuracy", accuracy_score, splits, classify, with_tf_idf)


def wordnet(seed):
    table = pd.DataFrame(_wordnet.load(None), columns=["text", "label"])
    splits = [train_test_split(table, test_size=0.1, random_state=seed)]
    return compare("WordNet, accuracy", accuracy_score, splits, classify, with_tf_idf)


def imbalanced(seed):
    table = polarity()
    positive, negative = (table[table.label == label] for label in ("pos", "neg"))
    splits = folds(pd.concat([positive, negative.sample(frac=0.1, random_state=seed)]), seed)
    results = [
        compare(
            f"Classes of 10 to 1 with class_weight={weight}, macro F1",
            macro_f1,
            splits,
            functools.partial(classify, class_weight=weight),
            functools.partial(with_tf_idf, class_weight=weight),
        )
        for weight in (None, "balanced")
    ]
    return all(results)


def encoder(seed):
    splits = [train_test_split(polarity(), train_size=1000, test_size=3000, random_state=seed)]
    ours = functools.partial(classify, encoder=ENCODER)
    title = "1,000 sentences with MiniLM, accuracy"
    return compare(title, accuracy_score, splits, ours, with_tf_idf, ENCODER_GOAL)


def clicks(seed):
    def ours(train, test):
        return TableClassifier().fit(train, "label").predict_proba(test)[:, 1]

    return compare("Criteo, AUC", roc_auc_score, folds(criteo(), seed), ours, with_one_hot)


CASES = {
    case.__name__: case for case in (sentences, documents, wordnet, imbalanced, encoder, clicks)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", help=f"some of {', '.join(CASES)} (default: all)")
    parser.add_argument("--seed", type=int, default=0, help="decides the splits")
    options = parser.parse_args()
    for name in sorted(set(options.cases) - set(CASES)):
        parser.error(f"there is no case {name!r}")
    results = [CASES[name](options.seed) for name in options.cases or CASES]
    sys.exit(not all(results))
