"""Search a text file by meaning: an embedder finds candidates, and a reranker orders them.

Each line of the file is a passage. Each result is the reranker's score, a tab and the passage.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import _common
import sampan


def unit_rows(vectors):
    """Not every embedder normalises, and cosines need it."""
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def main(options):
    _, lines = _common.read_lines(options, "*")
    passages = [line.strip() for line in lines if line.strip()]
    embedder = sampan.pretrained.load(options.embedder, options.precision)
    reranker = sampan.pretrained.load(options.reranker, options.precision)
    vectors = unit_rows(embedder.embed(passages))
    for query, vector in zip(options.queries, embedder.embed(options.queries), strict=True):
        nearest = np.argsort(-(vectors @ vector))[: max(options.candidates, options.top)]
        scores = reranker.score([(query, passages[i]) for i in nearest])[:, -1]
        print(query)
        for rank in np.argsort(-scores)[: options.top]:
            print(f"{scores[rank]:7.2f}\t{passages[nearest[rank]]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path, help="the file of passages")
    add("queries", nargs="+", metavar="query")
    add("--embedder", default="sentence-transformers/all-MiniLM-L6-v2", help="a name or a folder")
    add("--reranker", default="cross-encoder/ms-marco-MiniLM-L6-v2", help="a name or a folder")
    add("--precision", choices=["float32", "bfloat16", "int8"], default="float32", help="of both")
    add("--candidates", type=_common.positive, default=30, help="passages to rerank")
    add("--top", type=_common.positive, default=3, help="passages to print")
    add("--encoding", default="utf-8", help="of the file")
    try:
        main(parser.parse_args())
    except (sampan.Error, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")
