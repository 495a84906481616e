"""One step of a beam search, and reading its hypotheses afterwards."""

from sampan.legacy.fluid._helper import LayerHelper
from sampan.legacy.fluid.framework import Variable

__all__ = ["beam_search", "beam_search_decode"]


def beam_search(
    pre_ids: Variable,
    pre_scores: Variable,
    ids: Variable | None,
    scores: Variable,
    beam_size: int,
    end_id: int,
    level: int = 0,
    is_accumulated: bool = True,
    name: str | None = None,
    return_parent_idx: bool = False,
) -> tuple[Variable, ...]:
    """Keep each source's best continuations, and return their ids and total scores."""
    helper = LayerHelper("beam_search", name)
    totals = helper.result(shape=[-1, 1], lod_level=2)
    chosen = helper.result(shape=[-1, 1], dtype="int64", lod_level=2)
    parents = helper.result(shape=[-1], dtype="int32")
    helper.block.append_op(
        "beam_search",
        {"pre_ids": pre_ids, "pre_scores": pre_scores, "ids": ids, "scores": scores},
        {"selected_ids": chosen, "selected_scores": totals, "parent_idx": parents},
        {
            "beam_size": int(beam_size),
            "end_id": int(end_id),
            "level": level,
            "is_accumulated": is_accumulated,
        },
    )
    return (chosen, totals, parents) if return_parent_idx else (chosen, totals)


def beam_search_decode(
    ids: Variable, scores: Variable, beam_size: int, end_id: int, name: str | None = None
) -> tuple[Variable, Variable]:
    """Return the ids and running scores of each source's hypotheses, best first."""
    helper = LayerHelper("beam_search_decode", name)
    words, totals = (helper.result(shape=[-1], dtype=x, lod_level=2) for x in ("int64", "float32"))
    helper.block.append_op(
        "beam_search_decode",
        {"Ids": ids, "Scores": scores},
        {"SentenceIds": words, "SentenceScores": totals},
        {"beam_size": int(beam_size), "end_id": int(end_id)},
    )
    return words, totals
