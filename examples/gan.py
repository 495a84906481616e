"""A generative adversarial network, whose two costs share one set of parameters.

The data is a table, or a folder with one *.csv table, whose columns x and y are the points to
imitate. A tar archive must be unpacked first.
"""

import numpy as np

import _common
import sampan as paddle
from sampan import activation, data_type, layer

NOISE = 8
BATCH_SIZE = 128
ROUNDS_IN_A_PASS = 100
FAKE, REAL = 0, 1


def stack(x, name, sizes, last, frozen):
    """Return dense layers with named parameters. Frozen ones still pass gradients back."""
    for i, size in enumerate(sizes, 1):
        weights = paddle.attr.Param(f"{name}{i}.w", is_static=frozen)
        bias = paddle.attr.Param(f"{name}{i}.b", is_static=frozen, initial_std=0.1)
        act = last if i == len(sizes) else activation.Relu()
        x = layer.fc(x, size, act=act, param_attr=weights, bias_attr=bias)
    return x


def judged(points, size, frozen):
    verdict = stack(points, "judge", [size, size, 2], activation.Softmax(), frozen)
    return layer.cross_entropy_cost(verdict, layer.data("label", data_type.integer_value(2)))


def read(options):
    tables = options.data.glob("[!.]*.[cC][sS][vV]*")
    paths = list(tables) if options.data.is_dir() else [options.data]
    if len(paths) != 1:
        raise paddle.DataError(f"{options.data} must hold one *.csv file, but has {len(paths)}")
    types = {"x": float, "y": float}
    table = paddle.reader.table(paths[0], ["x", "y"], types, encoding=options.encoding)
    points = np.array(list(table()), np.float32).reshape(-1, 2)
    if len(points) < 2 or not np.isfinite(points).all() or not points.std(axis=0).all():
        raise paddle.DataError(f"{paths[0]}: both x and y must be finite numbers that vary")
    return (points - points.mean(axis=0)) / points.std(axis=0)


def main(options):
    real, size, draws = read(options), options.size, np.random.default_rng(options.seed)
    noise = layer.data("noise", data_type.dense_vector(NOISE))
    fakes = stack(noise, "maker", [size, size, 2], activation.Linear(), frozen=False)
    costs = [
        judged(fakes, size, frozen=True),
        judged(layer.data("point", data_type.dense_vector(2)), size, frozen=False),
    ]
    parameters = paddle.parameters.create(costs[0])
    optimizer = paddle.optimizer.Adamax(beta1=0.5, learning_rate=1e-3)
    maker, judge = (paddle.trainer.SGD(cost, parameters, optimizer) for cost in costs)

    def imitate(count):
        return paddle.infer(fakes, parameters, {"noise": draws.normal(size=(count, NOISE))})

    def gap():  # in standard deviations of the data
        quantiles = [np.quantile(x, [0.1, 0.3, 0.5, 0.7, 0.9], 0) for x in (imitate(4000), real)]
        return np.abs(np.subtract(*quantiles)).mean()

    def teach_the_judge(event):
        if isinstance(event, paddle.event.BeginIteration):
            points = np.vstack([imitate(BATCH_SIZE), draws.choice(real, BATCH_SIZE)])
            batch = {"point": points, "label": np.repeat([FAKE, REAL], BATCH_SIZE)}
            judge.step(batch)
        elif isinstance(event, paddle.event.EndPass):
            print(f"pass {event.pass_id + 1}: the quantiles are off by {gap():.3f}")

    def noise_called_real():
        for _ in range(ROUNDS_IN_A_PASS):
            rows = draws.normal(size=(BATCH_SIZE, NOISE))
            yield {"noise": rows, "label": np.full(BATCH_SIZE, REAL)}

    maker.train(noise_called_real, options.passes, teach_the_judge)
    print(f"test gap {gap():.3f}")


def generate(folder):
    """Write points that fill the unit square."""
    points = np.random.default_rng(0).random((2000, 2))
    np.savetxt(folder / "points.csv", points, delimiter=",", header="x,y", comments="")


if __name__ == "__main__":
    _common.run(main, _common.command_line(__doc__, passes=10, size=64), generate)
