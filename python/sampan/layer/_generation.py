"""Beam search over a step function."""

import abc
import os
from collections.abc import Callable, Sequence
from typing import Any

from sampan import evaluator
from sampan._base.checks import LARGEST_WHOLE, Checks
from sampan._base.reprs import as_call
from sampan._graph.builder import Layers
from sampan._graph.call import Call
from sampan._graph.describe import GENERATED_IDS, reachable
from sampan._graph.layer import Holds, Layer
from sampan._graph.names import atomic
from sampan.attr import ParameterAttribute
from sampan.layer._dense import embedding
from sampan.layer._group import GroupBuilder, Memory, StaticInput, is_setting, memory, with_settings
from sampan.layer._rows import max_id


class BaseGeneratedInput(abc.ABC):
    """The input through which a `beam_search` step sees what was generated before.

    Attributes:
        bos_id: The start mark, set by `beam_search` before it calls the methods.
        eos_id: The end mark, likewise.
    """

    _misuse = "; a generated input belongs in the input of beam_search"

    def __init__(self) -> None:
        self.bos_id: int | None = None
        self.eos_id: int | None = None

    @abc.abstractmethod
    def before_real_step(self) -> Layer:
        """Return the step's argument, made from a `memory` of the generated ids."""

    @abc.abstractmethod
    def after_real_step(self, input: Layers) -> Layers:
        """Return the search's outputs from what the step returned; the first is a `max_id`."""


class GeneratedInput(BaseGeneratedInput):
    """Gives a step the embedding of the previous token. Also called `GeneratedInputV2`.

    Args:
        size: The number of distinct tokens.
        embedding_name: The name of the table (size, embedding_size), as in training.
        embedding_size: The width of the table.
    """

    def __init__(self, size: int, embedding_name: str, embedding_size: int) -> None:
        super().__init__()
        checks = Checks("GeneratedInput")
        self.size = checks.whole("size", size)
        self.embedding_name = checks.text("embedding_name", embedding_name)
        self.embedding_size = checks.whole("embedding_size", embedding_size)

    def __repr__(self) -> str:
        return as_call(self)

    def before_real_step(self) -> Layer:
        """Return the embedding of the previous token."""
        previous = memory(GENERATED_IDS, self.size, boot_with_const_id=self.bos_id)
        table = ParameterAttribute(self.embedding_name)
        return embedding(previous, self.embedding_size, param_attr=table)

    def after_real_step(self, input: Layers) -> list[Layer]:
        """Return the step's layers, with the ids of the next token in place of the first."""
        call = Call("beam_search")
        first, *others = call.read_all("what the step returned", input, Holds.ANY)
        call.need_size("the step's result, a probability for each token,", first, self.size)
        if _holds_only_selected_columns(first):
            raise call.error(
                f"{first._title()} gives only the columns that it selects, so their positions "
                "would be taken for tokens; give it pass_generation=True"
            )
        return [max_id(first, name=GENERATED_IDS), *others]


def _holds_only_selected_columns(layer: Layer) -> bool:
    record = layer._record
    selects = record["type"] == "selective_fc" and "select" in record["roles"]
    return selects and not record["attrs"]["pass_generation"]


def _sample_source(build: GroupBuilder) -> Layer:
    """Return a layer of the step that tells how many samples there are, if possible a used one."""
    booted = [layer for layer in build.inner.layers if isinstance(layer, Memory) and layer.parents]
    sources = [*build.statics, *booted]
    if not sources:
        raise build.error("nothing tells it the samples; give it a StaticInput or a boot_layer")
    used = reachable(
        build.returned[:1], lambda x: [y for y in x._needs if y._step is not build.step]
    )
    return next((layer for layer in sources if layer in used), sources[0])


@atomic
def beam_search(
    step: Callable[..., Layers],
    input: BaseGeneratedInput | Sequence[object],
    bos_id: int,
    eos_id: int,
    beam_size: int,
    max_length: int = 500,
    name: str | None = None,
    num_results_per_sample: int | None = None,
    *,
    length_penalty: float = 0.0,
    id_input: Layer | None = None,
    dict_file: str | os.PathLike[str] | None = None,
    result_file: str | os.PathLike[str] | None = None,
) -> Any:
    """Generate the most probable token sequences for each sample.

    Args:
        step: As for `recurrent_group`. It returns the next token's probabilities, or a list of
            layers that starts with them.
        input: One `GeneratedInput` and any number of `StaticInput`s and plain values, in the
            step's order.
        bos_id: The token before the first.
        eos_id: The token that ends a result, and is part of it.
        beam_size: How many unfinished sequences are kept at each step.
        max_length: The most tokens in a result.
        name: Give the name of the group that was trained, so that parameters match.
        num_results_per_sample: At most `beam_size`, which is the default.
        length_penalty: Results are ranked by their log-probability over length ** length_penalty,
            so a positive one favours longer results.
        id_input: For `evaluator.seqtext_printer`.
        dict_file: For `evaluator.seqtext_printer`.
        result_file: If given, that evaluator writes the results here. Like any evaluator it runs in
            `trainer.test`, not in `infer`.

    Returns:
        A layer with the fields 'id' and 'prob'. If the step returns more layers, a list that goes
        on with their values along each result.
    """
    build = GroupBuilder("beam_search", name, step)
    items = build.items("input", input)
    links = [item for item in items if not is_setting(item)]
    found = [(at, item) for at, item in enumerate(links) if isinstance(item, BaseGeneratedInput)]
    if len(found) != 1:
        raise build.error(f"input must hold exactly one GeneratedInput, but holds {len(found)}")
    position, generated = found[0]
    for item in links:
        if isinstance(item, StaticInput):
            build.read("static", item.input, Holds.ANY)
        elif item is not generated:
            raise build.wrong_type("an input", item, "a StaticInput(layer) or the GeneratedInput")
    last_id = generated.size - 1 if isinstance(generated, GeneratedInput) else LARGEST_WHOLE
    beam_size = build.whole("beam_size", beam_size)
    results = beam_size if num_results_per_sample is None else num_results_per_sample
    generated.bos_id = build.whole("bos_id", bos_id, 0, last_id)
    # An end mark that is no token makes every result max_length long.
    generated.eos_id = build.whole("eos_id", eos_id, 0)
    attrs = {
        "bos_id": generated.bos_id,
        "eos_id": generated.eos_id,
        "beam_size": beam_size,
        "max_length": build.whole("max_length", max_length),
        "num_results_per_sample": build.whole("num_results_per_sample", results, 1, beam_size),
        "length_penalty": build.real("length_penalty", length_penalty),
    }

    def whole_step(*statics: Layer) -> Layers:
        arguments = [*statics[:position], generated.before_real_step(), *statics[position:]]
        return generated.after_real_step(with_settings(step, items)(*arguments))

    build.run_step(whole_step)
    ids = build.returned[0]
    if ids.layer_type != "max_id":
        raise build.error(f"after_real_step must return a max_id first, not {ids._title()}")
    outputs = build.finish_group(attrs, [ids, _sample_source(build)])
    if result_file is not None:
        evaluator.seqtext_printer(outputs[0], result_file, id_input, dict_file)
        if id_input is not None:
            outputs[0]._add_need(id_input)
    return outputs[0] if len(outputs) == 1 else outputs
