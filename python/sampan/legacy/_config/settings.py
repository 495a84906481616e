"""The keys of `Settings`, and their translation to and from the optimizers."""

import difflib
from collections.abc import Mapping
from typing import Any

from sampan import optimizer
from sampan._base.checks import Checks

# A limit on memory, and the line search of OWL-QN, which is no `algorithm` here.
_WITHOUT_EFFECT = [
    "mini_batch_size",
    "l2weight_zero_iter",
    "c1",
    "backoff",
    "owlqn_steps",
    "max_backoff",
]
# Settings that are accepted only with the value that asks for nothing, and what does their job.
_FIXED = {
    "center_parameter_update_method": ("average", "servers average their trainers' values"),
    "delta_add_rate": (1, "servers add their trainers' changes whole"),
    "l1weight": (0, "use ParamAttr(l1_rate=)"),
    "l2weight": (0, "use L2Regularization"),
    "shrink_parameter_value": (0, "use ParamAttr(l1_rate=)"),
    "usage_ratio": (1, "have the provider yield fewer samples"),
}

DEFAULTS: dict[str, Any] = {
    "batch_size": None,
    "algorithm": "async_sgd",
    "learning_method": "momentum",
    "learning_rate": 1.0,
    "learning_rate_decay_a": 0.0,
    "learning_rate_decay_b": 0.0,
    "learning_rate_schedule": "poly",
    "learning_rate_args": "",
    "gradient_clipping_threshold": None,
    "average_window": 0,
    "max_average_window": None,
    "do_average_in_cpu": False,
    "ada_epsilon": 1e-6,
    "ada_rou": 0.95,
    "adam_beta1": 0.9,
    "adam_beta2": 0.999,
    "adam_epsilon": 1e-8,
    "adam_lazy": False,
    "num_batches_per_send_parameter": 1,
    "num_batches_per_get_parameter": 1,
    "async_lagged_grad_discard_ratio": 1.5,
    "save_dir": "./output/model",
    "init_model_path": None,
    "start_pass": 0,
    **dict.fromkeys([*_WITHOUT_EFFECT, *_FIXED]),
}

_BETAS = {"beta1": "adam_beta1", "beta2": "adam_beta2"}
_RUNNING_MEAN = {"rho": "ada_rou", "epsilon": "ada_epsilon"}
# Each method's class, and the keys that hold its arguments.
_METHODS: dict[str, tuple[type[optimizer.Optimizer], dict[str, str]]] = {
    "momentum": (optimizer.Momentum, {}),
    "sparse_momentum": (optimizer.Momentum, {}),
    "adagrad": (optimizer.AdaGrad, {}),
    "adadelta": (optimizer.AdaDelta, _RUNNING_MEAN),
    "rmsprop": (optimizer.RMSProp, _RUNNING_MEAN),
    "decayed_adagrad": (optimizer.DecayedAdaGrad, _RUNNING_MEAN),
    "adam": (optimizer.Adam, {**_BETAS, "epsilon": "adam_epsilon", "lazy": "adam_lazy"}),
    "adamax": (optimizer.Adamax, _BETAS),
}
# Of the keys that every optimizer takes under the same name.
_SHARED_PREFIXES = ("learning_rate", "gradient_clipping", "num_batches_per", "async_lagged")
_LEAST = {
    "batch_size": 1,
    "num_batches_per_send_parameter": 1,
    "num_batches_per_get_parameter": 1,
    "start_pass": 0,
}


def checked(checks: Checks, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that are not None, having refused unknown keys and bad values."""
    for key in given:
        if key not in DEFAULTS:
            close = difflib.get_close_matches(key, DEFAULTS, n=1)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise checks.error(f"{key!r} is not a setting{hint}")
    values = {key: value for key, value in given.items() if value is not None}
    for key, least in _LEAST.items():
        if key in values:
            values[key] = checks.whole(key, values[key], least)
    for key, (only, cure) in _FIXED.items():
        if values.get(key, only) != only:
            raise checks.error(f"{key} is {values[key]!r}, but can only be {only!r}; {cure}")
    for key, options in (("learning_method", list(_METHODS)), ("algorithm", ["sgd", "async_sgd"])):
        if key in values:
            checks.choice(key, values[key], options)
    return values


def keys_of(method: optimizer.Optimizer) -> dict[str, Any]:
    """Return the settings that select an optimizer's rule."""
    rule = method._rule
    name = "sparse_momentum" if rule.get("sparse") else str(rule["method"])
    keys = _METHODS[name][1] if name in _METHODS else {}
    return {"learning_method": name, **{key: rule[argument] for argument, key in keys.items()}}


def optimizer_of(settings: Mapping[str, Any]) -> optimizer.Optimizer:
    """Return the optimizer of complete settings. Momentum and decay belong to the parameters."""
    kind, keys = _METHODS[settings["learning_method"]]
    arguments = {argument: settings[key] for argument, key in keys.items()}
    if settings["learning_method"] == "sparse_momentum":
        arguments["sparse"] = True
    shared = [key for key in DEFAULTS if key.startswith(_SHARED_PREFIXES)]
    made = kind(
        **arguments,
        **{key: settings[key] for key in shared},
        is_async=settings["algorithm"] == "async_sgd",
        model_average=optimizer.ModelAverage(
            settings["average_window"], settings["max_average_window"]
        ),
    )
    if kind is optimizer.AdaGrad and settings["ada_epsilon"] != DEFAULTS["ada_epsilon"]:
        # Only a config can set this one's epsilon.
        made._set_epsilon(Checks("Settings").real("ada_epsilon", settings["ada_epsilon"], 0))
    return made
