"""What the cases share: inputs, seeded parameters, notes of the results, and some networks."""

import zlib

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers

# The length of each sample's sequence, in each of three batches.
LENGTHS = {
    "a": [[3, 1, 4], [2, 5], [1, 4, 2, 3]],
    "b": [[2, 4, 1], [3, 1], [4, 2, 2, 1]],
    "one": [[1, 1, 1], [1, 1], [1, 1, 1, 1]],
    "long": [[6, 4, 7], [5, 8], [4, 7, 5, 6]],
    "short": [[2, 1, 3], [1, 3], [1, 2, 2, 3]],
    "empty": [[2, 0, 3], [0, 4], [1, 3, 0, 2]],
}


def generator(*words):
    """RandomState gives the same numbers in every version of NumPy."""
    return np.random.RandomState(zlib.crc32(" ".join(map(str, words)).encode()))


def bowl(x):
    """A cost whose gradient is different for each element of x."""
    return layers.reduce_sum(layers.tanh(layers.scale(x, scale=0.7, bias=0.3)) * x)


class Trial:
    def __init__(self, saved="", place=None):
        self.saved = str(saved)  # the folder of files that the original wrote for this case
        self.notes, self.inputs = {}, {}
        self.place = place or fluid.CPUPlace()
        self.exe = fluid.Executor(self.place)

    # Inputs. `lod` is the number of levels, and `lengths` is a key of LENGTHS.

    def source(self, name, shape, dtype, draw, lod=0, lengths="a"):
        """Say how to make the feed `name`, without declaring a variable."""
        self.inputs[name] = (list(shape), dtype, draw, lod, lengths)

    def reals(self, name, shape, lod=0, lengths="a", low=-1.0, high=1.0):
        self.source(
            name,
            shape,
            "float32",
            lambda random, size: random.uniform(low, high, size),
            lod,
            lengths,
        )
        return layers.data(name, shape, dtype="float32", lod_level=lod)

    def ids(self, name, count, lod=0, lengths="a", shape=(1,), dtype="int64", low=0):
        self.source(
            name, shape, dtype, lambda random, size: random.randint(low, count, size), lod, lengths
        )
        return layers.data(name, list(shape), dtype=dtype, lod_level=lod)

    def rows(self, name, width, lod=0, lengths="a"):
        """Rows from a trained layer, so that a wrong gradient shows in its parameters."""
        return layers.fc(self.reals(name, [3], lod, lengths), width)

    def samples(self, batch):
        return range(len(LENGTHS["a"][batch % 3]))

    def feed(self, batch, names=None):
        return {name: self.tensor(name, batch) for name in names or self.inputs}

    def tensor(self, name, batch):
        shape, dtype, draw, lod, lengths = self.inputs[name]
        parts, outer, inner = [], [], []
        for sample in self.samples(batch):
            count = LENGTHS[lengths][batch % 3][sample] if lod else 1
            outer.append(count)
            if lod == 2:
                pieces = [1 if lengths == "one" else 1 + (sample + k) % 3 for k in range(count)]
                inner += pieces
                count = sum(pieces)
            parts.append(draw(generator(name, batch, sample), [count, *shape]))
        array = np.concatenate(parts).astype(dtype)
        return fluid.create_lod_tensor(array, [outer, inner][:lod], self.place) if lod else array

    # Parameters

    def value(self, name):
        return np.array(fluid.global_scope().find_var(name).get_tensor())

    def set(self, name, array):
        fluid.global_scope().find_var(name).get_tensor().set(
            np.asarray(array, "float32"), self.place
        )

    def parameters(self, program=None):
        return sorted(
            (program or fluid.default_main_program()).global_block().all_parameters(),
            key=lambda p: p.name,
        )

    def seed_of(self, parameter, spread):
        values = generator(parameter.name).uniform(-spread, spread, parameter.shape)
        return (
            values if parameter.trainable else 0.5 + np.abs(values)
        )  # a moving variance is positive

    def start(self, spread=0.5, program=None, startup=None):
        """Run the startup program, then give each parameter values that follow from its name."""
        self.exe.run(startup or fluid.default_startup_program())
        self.note("parameters", {p.name: list(p.shape) for p in self.parameters(program)})
        for parameter in self.parameters(program):
            self.set(parameter.name, self.seed_of(parameter, spread))

    def note_parameters(self, label="trained", program=None):
        for parameter in self.parameters(program):
            self.note(f"{label} {parameter.name}", self.value(parameter.name))

    # Running

    def run(self, label, fetch, batch=0, program=None, names=None):
        program = program or fluid.default_main_program()
        results = self.exe.run(
            program, feed=self.feed(batch, names), fetch_list=fetch, return_numpy=False
        )
        for index, result in enumerate(results):
            self.note(f"{label}, fetch {index}", result)
        return results

    def forward(self, fetch, spread=0.5):
        self.start(spread)
        for batch in range(3):
            self.run(f"batch {batch}", fetch, batch)

    def train(self, cost, fetch=(), optimizer=None, steps=3, spread=0.5):
        """Run the test program, take some steps, and run the test program again."""
        fetch = [cost, *fetch]
        test = fluid.default_main_program().clone(for_test=True)
        (optimizer or fluid.optimizer.SGD(0.05)).minimize(cost)
        self.start(spread)
        self.run("before", fetch, 0, test)
        for step in range(steps):
            self.run(f"step {step}", fetch, step)
        self.note_parameters()
        self.run("after", fetch, 1, test)

    def fit(self, *outputs, **options):
        """Train on a cost made of all the outputs."""
        costs = [bowl(output) for output in outputs]
        self.train(layers.sums(costs) if len(costs) > 1 else costs[0], outputs, **options)

    def save_model(self, feeds, targets, spread=0.5, **options):
        self.start(spread)
        fluid.io.save_inference_model(self.saved, feeds, targets, self.exe, **options)

    def run_model(self, **options):
        program, feeds, targets = fluid.io.load_inference_model(self.saved, self.exe, **options)
        self.note("feeds", list(feeds))
        self.note("targets", [target.name for target in targets])
        for batch in range(3):
            self.run(f"batch {batch}", targets, batch, program, feeds)

    def note(self, key, value):
        """Keep an array, to be compared with tolerance, or plain data, to be compared exactly."""
        assert key not in self.notes, key
        if hasattr(value, "lod") or isinstance(value, (np.ndarray, np.floating, float)):
            array = np.array(value)
            flat = array.ravel().tolist()
            note = {"dtype": str(array.dtype), "shape": list(array.shape)}
            if hasattr(value, "lod"):
                lod = [list(map(int, level)) for level in value.lod()]
                if not lod or lod[-1][-1] == len(
                    array
                ):  # offsets that do not fit the rows are not compared
                    note["lod"] = lod
            value = {
                **note,
                "values": [float(f"{x:.7g}") for x in flat] if array.dtype.kind == "f" else flat,
            }
        self.notes[key] = value


def two_layers(t):
    hidden = layers.fc(t.reals("x", [4]), 3, act="tanh")
    return bowl(layers.fc(hidden, 2))


def sparse_table(t, is_sparse=True):
    """Each batch repeats some rows of the table, the last among them, and misses others."""
    word = layers.data("word", [1], dtype="int64", lod_level=1)
    t.source(
        "word",
        [1],
        "int64",
        lambda random, size: np.r_[[[11]], random.randint(0, 12, size)[1:]],
        lod=1,
    )
    rows = layers.embedding(word, [12, 3], is_sparse=is_sparse)
    return bowl(layers.fc(layers.sequence_pool(rows, "sum"), 2))


def beam_starts(t):
    t.source("first_ids", [1], "int64", lambda random, size: np.zeros(size), 2, "one")
    t.source("first_scores", [1], "float32", lambda random, size: np.zeros(size), 2, "one")
    return layers.data("first_ids", [1], dtype="int64", lod_level=2), layers.data(
        "first_scores", [1], lod_level=2
    )


def generate(t, state, step, beam, limit, carried=()):
    """`step(ids, state)` gives the next words' probabilities and state. 1 ends a sentence."""
    first_ids, first_scores = beam_starts(t)
    counter = layers.zeros([1], "int64", force_cpu=True)
    limit = layers.fill_constant([1], "int64", limit)
    ids, scores, states = (layers.array_write(x, counter) for x in (first_ids, first_scores, state))
    going = layers.less_than(counter, limit)
    with layers.While(going).block():
        last_ids, last_scores, last_state = (
            layers.array_read(x, counter) for x in (ids, scores, states)
        )
        chances, state = step(last_ids, last_state)
        best, words = layers.topk(chances, beam)
        totals = layers.elementwise_add(layers.log(best), layers.reshape(last_scores, [-1]), axis=0)
        chosen, chosen_scores = layers.beam_search(
            last_ids, last_scores, words, layers.lod_reset(totals, last_ids), beam, end_id=1
        )
        layers.increment(counter, 1, in_place=True)
        layers.array_write(chosen, counter, ids)
        layers.array_write(chosen_scores, counter, scores)
        layers.array_write(layers.sequence_expand(state, chosen), counter, states)
        for value in carried:
            layers.assign(layers.sequence_expand(value, chosen), value)
        layers.logical_and(
            layers.less_than(counter, limit), layers.logical_not(layers.is_empty(chosen)), out=going
        )
    return list(layers.beam_search_decode(ids, scores, beam, end_id=1))


def attend(memory, projected, state, width):
    spread = layers.sequence_expand(layers.fc(state, width, bias_attr=False), projected)
    scores = layers.fc(layers.tanh(projected + spread), 1, bias_attr=False)
    weights = layers.reshape(layers.sequence_softmax(scores), [-1])
    return layers.sequence_pool(layers.elementwise_mul(memory, weights, axis=0), "sum")


def search(t, results, bias):
    """The bias makes the end likely enough for hypotheses to finish at different steps."""
    t.start(spread=1.5)
    t.set("bias", bias)
    for batch in range(3):
        t.run(f"batch {batch}", results, batch)
