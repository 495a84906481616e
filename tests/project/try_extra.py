"""Use the features of one extra, for `make dist-check`.  usage: try_extra.py EXTRA

It runs in an environment that has that extra alone, so each trial imports nothing from pytest or
from another extra. Files are written into the working folder.
"""

import hashlib
import io
import json
import os
import re
import sys
import urllib.request
import warnings
from pathlib import Path

import numpy as np

import sampan

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS / "cluster"), str(TESTS / "support")]

TRAINING = """
import sampan

x = sampan.layer.data(name="x", type=sampan.data_type.dense_vector(1))
y = sampan.layer.data(name="y", type=sampan.data_type.dense_vector(1))
line = sampan.layer.fc(name="line", input=x, size=1, act=sampan.activation.Linear())
cost = sampan.layer.square_error_cost(input=line, label=y)
parameters = sampan.parameters.create(cost)
optimizer = sampan.optimizer.Momentum(momentum=0.0, learning_rate=0.1)
trainer = sampan.trainer.SGD(cost, parameters, optimizer, {options})
samples = [([-1.0], [-1.0]), ([1.0], [3.0])]
trainer.train(sampan.batch(lambda: samples, 2), num_passes=30)
(fitted,) = sampan.infer(output_layer=line, parameters=parameters, input=[([3.0],)])
print(f"{{sampan.cluster.size()}} fitted {{fitted[0]:.1f}}")
"""

ARPA = """\\data\\
ngram 1=5
ngram 2=1

\\1-grams:
-9\t<unk>\t0
-99\t<s>\t0
-1\t</s>\t0
-5\ta\t0
-1\tb\t0

\\2-grams:
-0.1\t<s> b

\\end\\
"""


def classifier():
    words = sampan.layer.data(name="words", type=sampan.data_type.integer_value_sequence(100))
    states = sampan.networks.simple_lstm(input=sampan.layer.embedding(input=words, size=8), size=16)
    summary = sampan.layer.last_seq(input=states)
    scores = sampan.layer.fc(name="scores", input=summary, size=2, act=sampan.activation.Softmax())
    return sampan.Model(scores, sampan.parameters.create(scores))


def fit(**options):
    x = sampan.layer.data(name="x", type=sampan.data_type.dense_vector(1))
    cost = sampan.layer.square_error_cost(input=sampan.layer.fc(input=x, size=1), label=x)
    trainer = sampan.trainer.SGD(cost, sampan.parameters.create(cost), sampan.optimizer.Adam())
    return trainer.fit(sampan.batch(lambda: [([0.5],)], 1), epochs=2, **options)


def is_png(path):
    return Path(path).read_bytes().startswith(b"\x89PNG")


def try_cluster():
    from cluster_processes import SAMPAN, Processes, free_ports
    from etcd_cluster import EtcdCluster

    with Processes(Path.cwd()) as processes:
        etcd = EtcdCluster(processes).endpoints("job")
        flags = (f"--etcd-endpoint={etcd}", f"--port={free_ports()}", "--nics=lo")
        processes.start(*SAMPAN, "pserver", *flags, "--checkpoint-path=checkpoints")
        program = TRAINING.format(options=f"is_local=False, pserver_spec={etcd!r}")
        assert "1 fitted 7.0" in processes.start(sys.executable, "-c", program).finish()


def try_datasets():
    import scipy.io

    from data_files import picture, rar, tar
    from sampan.dataset import common, flowers, mq2007

    def put(module, folder, constant, content):
        """A file that is in the cache is not downloaded."""
        path = Path(common.DATA_HOME, folder, getattr(module, constant).rpartition("/")[2])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        setattr(module, constant.replace("URL", "MD5"), hashlib.md5(content).hexdigest())

    def matlab(**variables):
        stream = io.BytesIO()
        scipy.io.savemat(stream, variables)
        return stream.getvalue()

    common.DATA_HOME = "cache"
    photo = picture(np.zeros((8, 10, 3), np.uint8), "JPEG")
    put(flowers, "flowers", "DATA_URL", tar({"jpg/image_00001.jpg": photo}))
    put(flowers, "flowers", "LABEL_URL", matlab(labels=[50]))
    put(flowers, "flowers", "SETID_URL", matlab(tstid=[1]))
    ((pixels, label),) = flowers.train()()
    assert (pixels.shape, label) == ((3 * 224 * 224,), 49)

    put(mq2007, "MQ2007", "URL", rar({"Fold1/train.txt": "2 qid:1 1:5\n0 qid:1 1:3\n"}))
    ((_, better, worse),) = mq2007.train()
    assert (better[0], worse[0]) == (5, 3)


def try_diagrams():
    classifier().diagram("network.svg")
    assert "scores" in Path("network.svg").read_text()


def try_images():
    Path("red.ppm").write_bytes(b"P6 10 8 255\n" + bytes([255, 0, 0]) * 80)
    pixels = sampan.image.load_and_transform("red.ppm", 256, 224, False)
    assert pixels.shape == (3, 224, 224)
    assert pixels[:, 0, 0].tolist() == [0, 0, 255]


def try_logs():
    fit(log_dir="logs")
    (events,) = Path("logs").iterdir()
    assert b"pass/cost" in events.read_bytes()


def try_mpi():
    from cluster_processes import MPI_ON_LOOPBACK, SAMPAN, Processes

    os.environ.update(MPI_ON_LOOPBACK)
    Path("train.py").write_text(TRAINING.format(options="is_local=False"))
    with Processes(Path.cwd()) as processes:
        output = processes.start(*SAMPAN, "launch", "-n", 2, "train.py").finish()
    assert output.count("2 fitted 7.0") == 2, output


def try_ngrams():
    Path("letters.arpa").write_text(ARPA)
    try:
        model = sampan.ctc.NGram("letters.arpa", "ab", separator=None)
    except ImportError as error:
        if sys.version_info >= (3, 13) and "Python 3.12 or earlier" in str(error):
            return  # the extra is empty there
        raise
    frames = [[[0.6, 0.399, 0.001]]]
    assert sampan.ctc.beam_search(frames) == [[0]]
    assert sampan.ctc.beam_search(frames, language_model=model, lm_weight=1.0) == [[1]]


def try_onnx():
    classifier().export_onnx("classifier.onnx")

    import onnx

    onnx.checker.check_model("classifier.onnx", full_check=True)
    assert [output.name for output in onnx.load("classifier.onnx").graph.output] == ["scores"]


def try_plots():
    ploter = sampan.plot.Ploter("train")
    ploter.append("train", 0, 1.0)
    ploter.plot("cost.png")
    fit().plot("history.png")
    assert is_png("cost.png")
    assert is_png("history.png")


def try_pretrained():
    # A model in the hub's cache, so that its client takes part.
    os.environ.update(HF_HUB_CACHE=os.path.abspath("hub"), HF_HUB_OFFLINE="1")
    warnings.filterwarnings("ignore", "the hub cannot be reached")
    from tiny_encoders import Tiny

    repository, commit = Path("hub/models--tiny--bert"), "0" * 40
    Tiny(repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    vectors = sampan.pretrained.load("tiny/bert").embed(["the boat", "good rice", "the boat"])
    np.testing.assert_allclose(vectors[0], vectors[2], atol=1e-5)
    assert not np.allclose(vectors[0], vectors[1], atol=1e-2)

    texts, labels = ["good boat", "bad rice"] * 10, ["good", "bad"] * 10
    tuned = sampan.tasks.TextClassifier(encoder="tiny/bert").fit(texts, labels)
    assert tuned.predict_proba(texts).shape == (20, 2)


def try_serve():
    from cluster_processes import SAMPAN, Processes

    texts, labels = ["a fine film", "a dull plot"] * 20, ["good", "bad"] * 20
    sampan.tasks.TextClassifier().fit(texts, labels).save("reviews.sampan")
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with Processes(Path.cwd()) as processes:
        server = processes.start(*SAMPAN, "serve", "reviews.sampan", "--port=0")
        server.wait_for_output("Ctrl-C")
        url = re.search(r"http://127\.0\.0\.1:\d+", server.output())[0]
        answer = json.load(client.open(f"{url}/predict", b'{"inputs": ["So dull."]}'))
        assert answer["outputs"][0]["label"] == "bad"
        assert b"<html" in client.open(url).read()
        assert b"# HELP" in client.open(f"{url}/metrics").read()


def try_tables():
    houses = {"area": [40, 55, None, 120] * 20, "city": ["Oslo", "Lyon", "Lyon", "Riga"] * 20}
    prices = [210, 190, 150, 640] * 20
    assert sampan.tasks.TableRegressor().fit(houses, prices).score(houses, prices) > 0.9

    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table(houses), "houses.parquet")
    assert next(iter(sampan.reader.table("houses.parquet", ["area", "city"])())) == (40, "Oslo")
    sampan.dataset.common.convert("shards", lambda: prices, 100, "train")
    assert sorted(sampan.reader.creator.recordio("shards/train-*")()) == sorted(prices)


if __name__ == "__main__":
    (extra,) = sys.argv[1:]
    if (trial := globals().get(f"try_{extra}")) is None:
        sys.exit(f"The extra {extra} has no trial. Add try_{extra} to {__file__}.")
    sampan.init(seed=1)
    trial()
