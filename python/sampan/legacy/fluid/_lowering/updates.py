"""Rules for the optimizers' ops. Each gives new values, which a run commits only at its end."""

from collections.abc import Callable, Sequence

from sampan.legacy.fluid._lowering.builder import Builder, Symbol, rule

_Symbols = tuple[Symbol, ...]


def _update(
    b: Builder,
    function: Callable[..., _Symbols],
    gradient: Symbol,
    states: Sequence[Symbol],
    touched: Symbol | None = None,
) -> _Symbols:
    """Apply an element-wise function of the gradient and the states, the parameter first.

    If `touched` is a row set, the other rows of the states stay as they are.
    """
    for state in states:
        if state.shape != gradient.shape:
            b.current.refuse(f"{state.layer!r} is {state.shape}, but its gradient {gradient.shape}")
    row_set = touched and b.row_set(touched)
    if not (touched and row_set):
        flat = [b.with_dims(x, (x.width,)) for x in (gradient, *states)]
        return tuple(b.with_dims(y, gradient.shape) for y in function(*flat))
    ids, stored = row_set

    def rows_of(table: Symbol) -> Symbol:
        return b.apply("lookup", [ids, table], stored.dims, stored)

    results = function(stored if gradient is touched else rows_of(gradient), *map(rows_of, states))
    for state, y in zip(states, results, strict=True):
        b.row_writes[y.layer] = state.layer, touched.layer
    return results


@rule(gives="ParamOut")
def sgd(
    b: Builder, param: Symbol, grad: Symbol, learning_rate: Symbol, touched: Symbol | None = None
) -> Symbol:
    return _update(b, lambda g, w: (w - g * learning_rate,), grad, [param], touched)[0]


@rule(gives="ParamOut VelocityOut")
def momentum(
    b: Builder,
    param: Symbol,
    grad: Symbol,
    learning_rate: Symbol,
    velocity: Symbol,
    *,
    mu: float = 0.0,
    use_nesterov: bool = False,
) -> _Symbols:
    def step(g: Symbol, w: Symbol, v: Symbol) -> _Symbols:
        v = v * mu + g
        return w - (g + v * mu if use_nesterov else v) * learning_rate, v

    return _update(b, step, grad, [param, velocity])


@rule(gives="ParamOut MomentOut")
def adagrad(
    b: Builder,
    param: Symbol,
    grad: Symbol,
    learning_rate: Symbol,
    moment: Symbol,
    touched: Symbol | None = None,
    *,
    epsilon: float = 1e-6,
) -> _Symbols:
    def step(g: Symbol, w: Symbol, s: Symbol) -> _Symbols:
        s += g * g
        return w - g * learning_rate / (b.op("sqrt", s) + epsilon), s

    return _update(b, step, grad, [param, moment], touched)


@rule(gives="ParamOut Moment1Out Moment2Out Beta1PowAccOut Beta2PowAccOut")
def adam(
    b: Builder,
    param: Symbol,
    grad: Symbol,
    learning_rate: Symbol,
    moment1: Symbol,
    moment2: Symbol,
    beta1pow_acc: Symbol,
    beta2pow_acc: Symbol,
    touched: Symbol | None = None,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
) -> _Symbols:
    rate = learning_rate * b.op("sqrt", 1 - beta2pow_acc) / (1 - beta1pow_acc)

    def step(g: Symbol, w: Symbol, m: Symbol, v: Symbol) -> _Symbols:
        m, v = m * beta1 + g * (1 - beta1), v * beta2 + g * g * (1 - beta2)
        return w - m / (b.op("sqrt", v) + epsilon) * rate, m, v

    results = _update(b, step, grad, [param, moment1, moment2], touched)
    return *results, beta1pow_acc * beta1, beta2pow_acc * beta2


@rule(gives="ParamOut AvgSquaredGradOut AvgSquaredUpdateOut")
def adadelta(
    b: Builder,
    param: Symbol,
    grad: Symbol,
    avg_squared_grad: Symbol,
    avg_squared_update: Symbol,
    learning_rate: Symbol,
    *,
    rho: float = 0.95,
    epsilon: float = 1e-6,
) -> _Symbols:
    def step(g: Symbol, w: Symbol, s: Symbol, u: Symbol) -> _Symbols:
        s = s * rho + g * g * (1 - rho)
        scaled = g / b.op("sqrt", s + epsilon)
        u = u * rho + scaled * scaled * (u + epsilon) * (1 - rho)
        return w - scaled * b.op("sqrt", u + epsilon), s, u

    return _update(b, step, grad, [param, avg_squared_grad, avg_squared_update])


@rule(gives="ParamOut MeanSquareOut MomentumOut")
def rmsprop(
    b: Builder,
    param: Symbol,
    grad: Symbol,
    learning_rate: Symbol,
    mean_square: Symbol,
    momentum: Symbol,
    *,
    rho: float = 0.95,
    epsilon: float = 1e-6,
    mu: float = 0.0,
) -> _Symbols:
    def step(g: Symbol, w: Symbol, s: Symbol, v: Symbol) -> _Symbols:
        s = s * rho + g * g * (1 - rho)
        v = v * mu + g * learning_rate / b.op("sqrt", s + epsilon)
        return w - v, s, v

    return _update(b, step, grad, [param, mean_square, momentum])


UPDATE_OPS = frozenset(["sgd", "momentum", "adagrad", "adam", "adadelta", "rmsprop"])
