"""Update rules, regularisation, clipping, schedules and averaging."""

from conformance.feed import SEQ
from conformance.harness import Case, variants

METHODS = {
    "adadelta": "AdaDelta",
    "adagrad": "AdaGrad",
    "adam": "Adam",
    "adamax": "Adamax",
    "decayed_adagrad": "DecayedAdaGrad",
    "momentum": "Momentum",
    "rmsprop": "RMSProp",
}


def _train(paddle, feed, optimizer, **options):
    hidden = paddle.layer.fc(input=feed.dense("x", 4), size=3)
    scores = paddle.layer.fc(input=hidden, size=3, act=paddle.activation.Softmax())
    cost = paddle.layer.cross_entropy_cost(input=scores, label=feed.ids("label", 3))
    return Case(cost=cost, optimizer=optimizer, passes=3, **options)


def _train_embedding(paddle, feed, optimizer, **attributes):
    """Each batch touches only a few rows of the table."""
    table = paddle.attr.Param(name="table", **attributes)
    words = paddle.layer.embedding(input=feed.ids("x", 23, SEQ), size=2, param_attr=table)
    return Case(words, optimizer=optimizer, passes=2, batch_sizes=(3, 3, 4))


@variants(**METHODS)
def default(paddle, feed, name):
    rate = 1.0 if name == "AdaDelta" else 0.02
    return _train(paddle, feed, getattr(paddle.optimizer, name)(learning_rate=rate))


def default_learning_rate(paddle, feed):
    return _train(paddle, feed, paddle.optimizer.Momentum(momentum=0.9))


@variants(
    adadelta=("AdaDelta", {"rho": 0.7, "epsilon": 1e-2}),
    adam=("Adam", {"beta1": 0.6, "beta2": 0.8, "epsilon": 1e-2}),
    adamax=("Adamax", {"beta1": 0.6, "beta2": 0.8}),
    decayed_adagrad=("DecayedAdaGrad", {"rho": 0.7, "epsilon": 1e-2}),
    momentum=("Momentum", {"momentum": 0.8}),
    rmsprop=("RMSProp", {"rho": 0.7, "epsilon": 1e-2}),
)
def tuned(paddle, feed, option):
    name, settings = option
    return _train(paddle, feed, getattr(paddle.optimizer, name)(learning_rate=0.03, **settings))


@variants(**METHODS)
def l2(paddle, feed, name):
    """Applies to biases too. Adam and Adamax accept the setting and ignore it."""
    decay = paddle.optimizer.L2Regularization(rate=0.3)
    optimizer = getattr(paddle.optimizer, name)(learning_rate=0.02, regularization=decay)
    return _train(paddle, feed, optimizer)


def l2_with_momentum(paddle, feed):
    decay = paddle.optimizer.L2Regularization(rate=0.3)
    optimizer = paddle.optimizer.Momentum(momentum=0.9, learning_rate=0.02, regularization=decay)
    return _train(paddle, feed, optimizer)


@variants(adam="Adam", momentum="Momentum")
def clipping(paddle, feed, name):
    """Clips each element of the batch's summed gradient."""
    method = getattr(paddle.optimizer, name)
    return _train(paddle, feed, method(learning_rate=0.05, gradient_clipping_threshold=0.2))


@variants(
    caffe_poly=("caffe_poly", 30.0, 2.0),
    constant=("constant", 0.5, 0.5),
    discexp=("discexp", 0.5, 10.0),
    exp=("exp", 0.5, 10.0),
    linear=("linear", 0.003, 0.02),
    poly=("poly", 0.2, 0.75),
)
def schedule(paddle, feed, option):
    """The count of samples includes the batch being trained."""
    name, a, b = option
    optimizer = paddle.optimizer.Momentum(
        learning_rate=0.1,
        learning_rate_schedule=name,
        learning_rate_decay_a=a,
        learning_rate_decay_b=b,
    )
    return _train(paddle, feed, optimizer)


@variants(manual=("manual", "8:1.0,20:0.5,25:0.1"), pass_manual=("pass_manual", "0:1.0,1:0.3"))
def piecewise(paddle, feed, option):
    name, segments = option
    optimizer = paddle.optimizer.Momentum(
        learning_rate=0.1, learning_rate_schedule=name, learning_rate_args=segments
    )
    return _train(paddle, feed, optimizer)


@variants(adam=("Adam", {}), momentum=("Momentum", {"momentum": 0.8}))
def decay_with(paddle, feed, option):
    name, settings = option
    optimizer = getattr(paddle.optimizer, name)(
        learning_rate=0.05, learning_rate_decay_a=0.2, learning_rate_decay_b=0.75, **settings
    )
    return _train(paddle, feed, optimizer)


@variants(
    long_window={"average_window": 0.5, "max_average_window": 10000},
    short_window={"average_window": 0.5, "max_average_window": 3},
)
def model_average(paddle, feed, window):
    """Only the saved parameters are averaged; get() and test() use the latest ones."""
    average = paddle.optimizer.ModelAverage(**window)
    optimizer = paddle.optimizer.Momentum(learning_rate=0.1, model_average=average)
    return _train(paddle, feed, optimizer, saved=True)


def saved_without_average(paddle, feed):
    return _train(paddle, feed, paddle.optimizer.Adam(learning_rate=0.02), saved=True)


@variants(adagrad="AdaGrad", adam="Adam", rmsprop="RMSProp")
def untouched_rows(paddle, feed, name):
    return _train_embedding(paddle, feed, getattr(paddle.optimizer, name)(learning_rate=0.05))


@variants(adagrad="AdaGrad", sgd="Momentum")
def sparse_update(paddle, feed, name):
    optimizer = getattr(paddle.optimizer, name)(learning_rate=0.05)
    return _train_embedding(paddle, feed, optimizer, sparse_update=True)


def sparse_update_with_l2(paddle, feed):
    """A row's decay is applied when it is next touched, or when the pass ends."""
    optimizer = paddle.optimizer.Momentum(learning_rate=0.05)
    return _train_embedding(paddle, feed, optimizer, sparse_update=True, l2_rate=0.5)
