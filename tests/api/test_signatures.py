import ast
import inspect

import pytest

from classic_api import ENTRIES
from sampan import activation, attr, data_type, evaluator, layer, networks, op, optimizer, pooling

NAMED_DEFAULTS = {
    "AggregateLevel.TO_NO_SEQUENCE": "non-seq",
    "ExpandLevel.FROM_NO_SEQUENCE": "non-seq",
    "evaluator.classification_error": evaluator.classification_error,
}
OTHER_DEFAULTS = {
    # Omitting it differs from passing False, whatever the classic signature says.
    ("layer.context_projection", "padding_attr"): None,
    # Its older name, info, may be given instead.
    ("evaluator.pnpair", "query_id"): None,
    ("layer.priorbox", "max_size"): (),
}


def expected_default(path, argument):
    name, _, default = argument.partition("=")
    if (path, name) in OTHER_DEFAULTS:
        return OTHER_DEFAULTS[path, name]
    if not default:
        return inspect.Parameter.empty
    return NAMED_DEFAULTS[default] if default in NAMED_DEFAULTS else ast.literal_eval(default)


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.path)
def test_arguments_have_the_classic_order_and_defaults(entry):
    target = entry.resolve()
    parameters = inspect.signature(target).parameters
    positional = [p for p in parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert [(p.name, p.default) for p in positional] == [
        (argument.partition("=")[0], expected_default(entry.path, argument))
        for argument in entry.positional
    ]
    assert {keyword.partition("=")[0] for keyword in entry.keywords} <= parameters.keys()
    assert target.__doc__


@pytest.mark.parametrize(
    "module", [activation, attr, data_type, evaluator, layer, networks, op, optimizer, pooling]
)
def test_star_import_gives_the_classic_names(module):
    prefix = module.__name__.removeprefix("sampan.") + "."
    classic = {e.path.removeprefix(prefix) for e in ENTRIES if e.path.startswith(prefix)}
    assert classic - set(module.__all__) == ({"print"} if module is layer else set())


def test_level_constants():
    reduce, spread = layer.AggregateLevel, layer.ExpandLevel
    assert reduce.TO_NO_SEQUENCE == reduce.EACH_TIMESTEP == "non-seq"
    assert spread.FROM_NO_SEQUENCE == spread.FROM_TIMESTEP == "non-seq"
    assert reduce.TO_SEQUENCE == reduce.EACH_SEQUENCE == spread.FROM_SEQUENCE == "seq"


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("dense_vector", 0),
        ("sparse_binary_vector", 1),
        ("sparse_float_vector", 2),
        ("sparse_vector", 2),
        ("integer_value", 3),
    ],
)
def test_data_types(name, kind):
    for level, suffix in enumerate(["", "_sequence", "_sub_sequence"]):
        made = getattr(data_type, name + suffix)(7)
        assert (made.dim, made.seq_type, made.type) == (7, level, kind)


def test_data_type_repr():
    assert repr(data_type.dense_vector(784)) == (
        "InputType(dim=784, seq_type=SequenceType.NO_SEQUENCE, type=DataType.Dense)"
    )
