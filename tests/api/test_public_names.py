"""Every public name has a docstring and types, and every public object a readable repr."""

import inspect
import types

import pytest

import sampan
from sampan import attr, data_type, layer, optimizer, pooling


def public(module):
    """Yield (path, object) for the module and all that it exports, with the classes' methods."""
    yield module.__name__, module
    own = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    for name in getattr(module, "__all__", own):
        value = None if name.startswith("_") else getattr(module, name)
        path = f"{module.__name__}.{name}"
        if isinstance(value, types.ModuleType):
            yield from public(value)
        elif inspect.isroutine(value) or inspect.isclass(value):
            yield path, value
            members = vars(value).items() if inspect.isclass(value) else ()
            for key, member in members:
                if key[0] != "_" and (inspect.isroutine(member) or isinstance(member, property)):
                    yield f"{path}.{key}", getattr(value, key)


@pytest.fixture(scope="module")
def names():
    found = dict(public(sampan))
    assert {"sampan.layer.fc", "sampan.Model.load", "sampan.dataset.mnist.train"} <= found.keys()
    return found


def test_every_name_has_a_docstring(names):
    assert [path for path, value in names.items() if not value.__doc__] == []


def test_every_function_has_types(names):
    untyped = [
        f"{path}({argument.name})"
        for path, value in names.items()
        if inspect.isfunction(value)
        for argument in inspect.signature(value).parameters.values()
        if argument.annotation is argument.empty and argument.name != "self"
    ]
    assert untyped == []


def test_every_class_has_a_repr(names):
    never_made = {"AggregateLevel", "ExpandLevel", "DataType", "SequenceType", "LanguageModel"}
    plain = [
        path
        for path, value in names.items()
        if inspect.isclass(value)
        and value.__repr__ is object.__repr__
        and value.__name__ not in never_made
        and not inspect.isabstract(value)
    ]
    assert plain == []


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (pooling.Max(), "Max()"),
        (pooling.Avg("sum"), "Avg(strategy='sum')"),
        (attr.Hook("pruning", 0.5), "Hook(type='pruning', sparsity_ratio=0.5)"),
        (optimizer.L2Regularization(0.5), "L2Regularization(rate=0.5)"),
        (optimizer.AdaGrad(clip_norm=5), "<AdaGrad: learning_rate=0.001, clip_norm=5.0>"),
        (
            layer.GeneratedInput(3, "t", 4),
            "GeneratedInput(size=3, embedding_name='t', embedding_size=4)",
        ),
    ],
    ids=str,
)
def test_settings_show_in_a_repr(value, text):
    assert repr(value) == text


def test_networks_show_their_inputs_and_outputs():
    cost = layer.sum_cost(layer.fc(layer.data("x", data_type.dense_vector(2)), 1), name="cost")
    parameters = sampan.parameters.create(cost)
    trainer = sampan.trainer.SGD(cost, parameters, optimizer.Adam())
    trainer.train(lambda: [[([1, 2],)]], 3)
    assert repr(trainer) == "<SGD on cost by adam, at update 3>"
    assert repr(sampan.topology.Topology(cost)) == "<Topology from x to cost>"
    assert repr(sampan.inference.Inference(parameters, cost)) == "<Inference from x to cost>"


def test_an_optimizer_s_signature_lists_the_common_keywords():
    common = set(inspect.signature(optimizer.Optimizer).parameters) - {"learning_method", "kwargs"}
    assert set(inspect.signature(optimizer.RMSProp).parameters) == common | {"rho", "epsilon"}
