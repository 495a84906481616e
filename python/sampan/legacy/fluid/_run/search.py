"""The two ops of a beam search. The program owns the loop, so they only choose and trace back."""

import itertools

import numpy as np

from sampan.legacy.fluid._run.host_ops import Host, TensorArray, host_op
from sampan.legacy.fluid._run.value import Value


def _source_rows(host: Host, value: Value | None, what: str) -> list[int]:
    """Return the first row of each source."""
    if value is None or len(value.lod) != 2:
        host.op.refuse(f"{what} must have two levels of offsets, which group the rows by source")
    outer, inner = value.lod
    return [inner[sequence] for sequence in outer]


@host_op(gives="selected_ids selected_scores parent_idx")
def beam_search(
    host: Host,
    pre_ids: Value,
    pre_scores: Value,
    scores: Value,
    ids: Value | None = None,
    *,
    beam_size: int = 1,
    end_id: int = 0,
    level: int = 0,
    is_accumulated: bool = True,
) -> tuple[Value, Value, Value]:
    if level != 0:
        host.op.not_covered("it at another level than 0")
    sources, prefixes = _source_rows(host, scores, "the scores"), scores.shape[0]
    last_ids, last_scores = pre_ids.array().ravel(), pre_scores.array().ravel()
    if {len(last_ids), len(last_scores)} != {prefixes} or (ids or scores).shape != scores.shape:
        shapes = ", ".join(str(x.shape) for x in (pre_ids, pre_scores, ids or scores, scores))
        host.op.refuse(f"its inputs need a row for each prefix, but have the shapes {shapes}")
    totals = scores.array().copy()
    if not is_accumulated:
        totals = last_scores[:, None] + np.log(totals)
    width = totals.shape[1]
    words = ids.array().copy() if ids else np.tile(np.arange(width), (prefixes, 1))
    # A prefix that has ended offers only its end, in its first column.
    ended = last_ids == end_id
    words[ended, 0], totals[ended, 0] = end_id, last_scores[ended]
    offered = (~ended[:, None] | (np.arange(width) == 0)).ravel()
    chosen = [np.zeros(0, np.int64)]
    for first, end in itertools.pairwise(sources):
        candidates = first * width + np.flatnonzero(offered[first * width : end * width])
        best = candidates[np.argsort(-totals.ravel()[candidates], kind="stable")[:beam_size]]
        if not ended[best // width].all():
            chosen.append(best[np.argsort(best // width, kind="stable")])
    kept = np.concatenate(chosen)
    parents = kept // width
    lod = [sources, np.searchsorted(parents, np.arange(prefixes + 1)).tolist()]
    return (
        Value.of(words.ravel()[kept, None].astype(np.int64), lod),
        Value.of(totals.ravel()[kept, None], lod),
        Value.of(parents.astype(np.int32), has_rows=True),
    )


@host_op(gives="SentenceIds SentenceScores")
def beam_search_decode(
    host: Host, ids: TensorArray, scores: TensorArray, *, end_id: int = 0
) -> tuple[Value, Value]:
    if not ids.items or len(ids.items) != len(scores.items):
        host.op.refuse(f"its arrays have {len(ids.items)} and {len(scores.items)} elements")
    steps = []
    for words, totals in zip(ids.items, scores.items, strict=True):
        sources = _source_rows(host, words, "each element of the ids")
        if not (words and totals):
            host.op.refuse("an element of the scores was not written")
        parents = np.repeat(np.arange(len(words.lod[1]) - 1), np.diff(words.lod[1]))
        columns = words.array().ravel(), totals.array().ravel(), parents
        steps.append((sources, list(zip(*(x.tolist() for x in columns), strict=True))))

    def traced(last: int, row: int) -> list[tuple[int, float]]:
        path: list[tuple[int, float]] = []
        for step in range(last, -1, -1):
            word, total, row = steps[step][1][row]
            if word != end_id or not path:
                path.append((word, total))
        return path[::-1]

    found: list[tuple[int, float]] = []
    lod = [[0], [0]]
    for source in range(len(steps[0][0]) - 1):
        rows = [range(*sources[source : source + 2]) for sources, _ in steps]
        last = max((step for step, kept in enumerate(rows) if kept), default=0)
        for path in sorted((traced(last, row) for row in rows[last]), key=lambda x: -x[-1][1]):
            found += path
            lod[1].append(len(found))
        lod[0].append(len(lod[1]) - 1)
    return (
        Value.of(np.array([word for word, _ in found], np.int64), lod),
        Value.of(np.array([total for _, total in found], np.float32), lod),
    )
