"""The quality of tasks.Tagger and tasks.Recommender with their default settings.

    tagger_and_recommender.py tagger [--encoder NAME]   chunk F1 on CoNLL-2000, from the words alone
    tagger_and_recommender.py recommender               recall at 20 on MovieLens, beside its rivals

SAMPAN_DATA names the folder with conll2000/conll2000.zip and movielens/ml-latest-small.zip.
"""

import argparse
import os
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from seqeval.metrics import classification_report
from sklearn.decomposition import TruncatedSVD

import sampan

DATA = Path(os.environ.get("SAMPAN_DATA", "data"))
K = 20
LEAST_F1 = 0.93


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
    return judge_tagger(model, *test)


def judge_tagger(model, tokens, tags):
    report, predicted = model.report(tokens, tags), model.predict(tokens)
    print(report.format(4))
    expected = classification_report(list(tags), predicted, output_dict=True, zero_division=0)
    pd.testing.assert_frame_equal(pd.DataFrame(report.to_dict()), pd.DataFrame(expected))
    print("seqeval gives the same report")
    return report["micro avg"]["f1-score"] >= LEAST_F1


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
        return np.array(recalls)

    def best(scores):
        unseen = np.where(seen.toarray() > 0, -np.inf, scores)
        return films.to_numpy()[np.argsort(-unseen, kind="stable")[:, :K]]

    show("The most popular films", best(np.asarray(seen.sum(0))))
    rivals = []
    for rank in (16, 32, 64, 128):
        svd = TruncatedSVD(rank, random_state=0)
        lists = best(svd.fit_transform(seen) @ svd.components_)
        rivals.append(show(f"Truncated SVD of rank {rank}", lists))
    model = timed_fit(sampan.tasks.Recommender(), train.userId, train.movieId)
    leads = show("Recommender", model.recommend(users, K)) - max(rivals, key=np.mean)
    error = leads.std() / np.sqrt(len(leads))
    print(f"Its lead over the best rank: {leads.mean():+.4f} ± {error:.4f}")
    return leads.mean() >= -error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=["tagger", "recommender"])
    parser.add_argument("--encoder", help="for the tagger to fine-tune")
    options = parser.parse_args()
    passed = tagger(options.encoder) if options.task == "tagger" else recommender()
    sys.exit(0 if passed else 1)
