"""The quality of tasks.Tagger and tasks.Recommender with their default settings.

    tagger_and_recommender.py tagger [--encoder NAME]   chunk F1 on CoNLL-2000, from the words alone
    tagger_and_recommender.py recommender               recall at 20 on MovieLens, beside its rivals

SAMPAN_DATA names the folder with conll2000/conll2000.zip and movielens/ml-latest-small.zip.
"""

import argparse
import os
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from seqeval.metrics import f1_score
from sklearn.decomposition import TruncatedSVD

import sampan

DATA = Path(os.environ.get("SAMPAN_DATA", "../shared/data"))
K = 20


def timed_fit(estimator, *columns):
    start = time.process_time()
    estimator.fit(*columns)
    print(f"{estimator!r} took {time.process_time() - start:.0f} s of CPU time")
    return estimator


def tagger(encoder):
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(DATA / "conll2000/conll2000.zip").extractall(folder)
        train, test = (
            list(zip(*sampan.reader.conll(f"{folder}/conll2000/{part}.txt")(), strict=True))
            for part in ("train", "test")
        )
    model = timed_fit(sampan.tasks.Tagger(encoder), *train)
    by_seqeval = f1_score(list(test[1]), model.predict(test[0]))
    print(f"chunk F1 {model.score(*test):.4f}; by seqeval {by_seqeval:.4f}")


def recommender():
    """Each user's latest tenth is held out."""
    with zipfile.ZipFile(DATA / "movielens/ml-latest-small.zip") as archive:
        ratings = pd.read_csv(archive.open("ml-latest-small/ratings.csv"))
    ratings = ratings.sort_values(["userId", "timestamp"], kind="stable")
    by_user = ratings.groupby("userId")
    is_test = by_user.cumcount(ascending=False) < by_user.userId.transform("size") // 10
    train, test = ratings[~is_test], ratings[is_test]
    rows, users = pd.factorize(train.userId)
    columns, films = pd.factorize(train.movieId)
    seen = sparse.csr_matrix((np.ones(len(train)), (rows, columns)))
    wanted = test.groupby("userId").movieId.agg(set)[users]

    def show(title, lists):
        recalls = [
            len(own & set(found)) / len(own) for own, found in zip(wanted, lists, strict=True)
        ]
        error = np.std(recalls) / np.sqrt(len(recalls))
        print(f"{title}: recall at {K} {np.mean(recalls):.4f} ± {error:.4f}")

    def best(scores):
        unseen = np.where(seen.toarray() > 0, -np.inf, scores)
        return films.to_numpy()[np.argsort(-unseen, kind="stable")[:, :K]]

    show("The most popular films", best(np.asarray(seen.sum(0))))
    for rank in (16, 32, 64):
        svd = TruncatedSVD(rank, random_state=0)
        show(f"Truncated SVD of rank {rank}", best(svd.fit_transform(seen) @ svd.components_))
    model = timed_fit(sampan.tasks.Recommender(), train.userId, train.movieId)
    show("Recommender", model.recommend(users, K))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=["tagger", "recommender"])
    parser.add_argument("--encoder", help="for the tagger to fine-tune")
    options = parser.parse_args()
    if options.task == "tagger":
        tagger(options.encoder)
    else:
        recommender()
