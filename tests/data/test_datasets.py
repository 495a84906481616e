"""Each data set, on generated files in its raw format."""

import gzip
import io
import os
import pickle
import random
import re
import struct

import numpy as np
import pytest
import scipy.io
from PIL import Image

import sampan as paddle
from data_files import Cache, picture, rar, tar, zipped
from sampan._errors import FormatError
from sampan.dataset import (
    cifar,
    conll05,
    flowers,
    imdb,
    imikolov,
    mnist,
    movielens,
    mq2007,
    sentiment,
    uci_housing,
    voc2012,
    wmt14,
)
from sampan.reader.creator import recordio


@pytest.fixture
def cache(tmp_path, monkeypatch):
    return Cache(tmp_path / "cache", monkeypatch)


def shards(module, cache):
    """Return the number of samples that the module's `convert` writes, by prefix."""
    module.convert(cache.path / "shards")
    paths = (cache.path / "shards").iterdir()
    return {p.name[:-6]: len(list(recordio(p, allow_pickle=False)())) for p in paths}


def idx(shape, data):
    return gzip.compress(struct.pack(f">{len(shape) + 1}I", 0x800 + len(shape), *shape) + data)


def test_mnist(cache):
    for part in ("TRAIN", "TEST"):
        cache.put(mnist, f"{part}_IMAGE_URL", idx((3, 28, 28), bytes([0, 255, 51]) * 784))
        cache.put(mnist, f"{part}_LABEL_URL", idx((3,), bytes([7, 0, 9])))
    images, labels = zip(*mnist.train()(), strict=True)
    assert (labels, images[0].dtype, images[0].shape) == ((7, 0, 9), np.float32, (784,))
    assert images[0][:3] == pytest.approx([-1, 1, -0.6])
    assert shards(mnist, cache) == {"minist_train": 3, "minist_test": 3}
    for content, message in [
        (idx((2,), b"12"), "has 2 labels"),
        (idx((3,), b"12"), "expected 3 bytes"),
        (b"<html>", "not an IDX file"),
    ]:
        cache.put(mnist, "TEST_LABEL_URL", content)
        with pytest.raises(FormatError, match=message):
            list(mnist.test()())


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_cifar(cache, protocol):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 3072), np.uint8)
    ten = pickle.dumps({b"data": pixels, b"labels": [3, 4]}, protocol)
    hundred = pickle.dumps({"data": np.asfortranarray(pixels), "fine_labels": [98, 99]}, protocol)
    files = {"c/data_batch_2": ten, "c/._data_batch_1": "", "c/data_batch_1": ten}
    cache.put(cifar, "CIFAR10_URL", tar({**files, "c/test_batch": ten}))
    cache.put(cifar, "CIFAR100_URL", tar({"c/train": hundred, "c/test": hundred, "c/meta": ""}))
    assert [label for _, label in cifar.train10()()] == [3, 4, 3, 4]
    images, labels = zip(*cifar.test100()(), strict=True)
    assert labels == (98, 99)
    assert np.array_equal(images, pixels.astype(np.float32) / 255)
    assert shards(cifar, cache)["cifar_train100"] == 2


def test_a_cifar_archive_cannot_run_code(cache, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    cache.put(cifar, "CIFAR10_URL", tar({"../data_batch_1": pickle.dumps(MakesAFolder())}))
    with pytest.raises(FormatError, match="mkdir, which could run code"):
        list(cifar.train10()())
    assert list(tmp_path.iterdir()) == [cache.path]


@pytest.mark.parametrize("content", [b"<html>", tar({"other": ""}), tar({"a": "a" * 9999})[:-30]])
def test_a_wrong_archive_is_named(cache, content):
    cache.put(cifar, "CIFAR10_URL", content)
    with pytest.raises(FormatError, match=r"cifar-10-python\.tar\.gz: "):
        list(cifar.train10()())


@pytest.mark.parametrize(("separator", "mark"), [("  ", "."), (",", "."), (", ", "."), (";", ",")])
def test_housing(cache, separator, mark):
    rows = [[f"{row * (column + 1)}{mark}5" for column in range(14)] for row in range(5)]
    lines = [separator.join(row) + "\r\n" for row in [[*uci_housing.feature_names, "MEDV"], *rows]]
    cache.put(uci_housing, "URL", "".join(lines))
    assert [x[5] for x, _ in uci_housing.train()()] == [-0.5, -0.25, 0, 0.25]
    ((features, price),) = uci_housing.test()()
    assert (features.tolist(), price.tolist()) == ([0.5] * 13, [56.5])
    assert shards(uci_housing, cache) == {"uci_housing_train": 4, "uci_houseing_test": 1}
    cache.put(uci_housing, "URL", lines[1] + lines[2].replace("14", "x"))
    with pytest.raises(FormatError, match="line 2: expected rows of 14 numbers"):
        uci_housing.train()


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_imikolov(cache, encoding, end):
    texts = {"train": f" b a <unk> b {end}a{end}", "valid": f"c b <unk>{end}"}
    files = {f"./simple-examples/data/ptb.{k}.txt": v.encode(encoding) for k, v in texts.items()}
    cache.put(imikolov, "URL", tar(files))
    ids = imikolov.build_dict(1)
    assert ids == {"<e>": 0, "<s>": 1, "b": 2, "a": 3, "<unk>": 4}
    assert list(imikolov.train(ids, 5)()) == [(1, 2, 3, 4, 2), (2, 3, 4, 2, 0)]
    assert list(imikolov.train(ids, 2, imikolov.DataType.SEQ)()) == [([1, 3], [3, 0])]
    assert list(imikolov.test(ids, -1, imikolov.DataType.SEQ)()) == [([1, 4, 2, 4], [4, 2, 4, 0])]
    assert shards(imikolov, cache) == {"imikolov_train": 2, "imikolov_test": 1}


def test_imdb(cache):
    reviews = {
        "train/neg/1": "Bad.<br />bad",
        "train/neg/2": "bad",
        "train/neg/3": "",
        "train/pos/1": "It's \xc9\xa0GOOD its",
        "train/unsup/1": "bad",
        "test/pos/1": "new",
    }
    cache.put(imdb, "URL", tar({f"aclImdb/{name}.txt": text for name, text in reviews.items()}))
    assert list(imdb.tokenize(re.compile(".*train/pos"))) == [["its", "\xc9\xa0good", "its"]]
    ids = imdb.build_dict(re.compile(".*/(pos|neg)/"), 1)
    assert ids == {"bad": 0, "its": 1, "<unk>": 2}
    assert list(imdb.train(ids)()) == [([1, 2, 1], 0), ([2, 0], 1), ([0], 1), ([], 1)]
    # Programs for PaddlePaddle 0.10 take the result for the samples themselves.
    assert list(imdb.train(ids)) == list(imdb.train(ids)())
    assert list(imdb.test(ids)) == [([2], 0)]
    assert shards(imdb, cache) == {"imdb_train": 4, "imdb_test": 1}


@pytest.mark.parametrize("packed", [False, True])
def test_sentiment(cache, monkeypatch, packed):
    monkeypatch.setattr(sentiment, "_TRAINING_REVIEWS", 3)
    reviews = {"pos/b": "d", "pos/a": "b?! b", "neg/b": "c", "neg/a": "a b"}
    files = {f"movie_reviews/{name}.txt": text for name, text in reviews.items()}
    for name, content in ({"movie_reviews.zip": zipped(files)} if packed else files).items():
        cache.write(f"corpora/{name}", content)
    assert sentiment.get_word_dict() == [("b", 0), ("a", 1), ("?!", 2), ("c", 3), ("d", 4)]
    assert list(sentiment.train()) == [([1, 0], 0), ([0, 2, 0], 1), ([3], 0)]
    assert list(sentiment.test()()) == [next(sentiment.test())] == [([4], 1)]
    assert shards(sentiment, cache) == {"sentiment_train": 3, "sentiment_test": 1}


def test_movielens(cache):
    files = {
        "ml-1m/movies.dat": b"1::Toy Story (1995)::Kids|Comedy\n9::Caf\xe9 (Toy) (2001)::Drama\n",
        "ml-1m/users.dat": "1::F::1::10::48067\r\n4::M::56::20::70072\r\n",
        "ml-1m/ratings.dat": "1::1::5::0\n4::9::1::0\n" * 10,
    }
    cache.put(movielens, "URL", zipped(files))
    assert (movielens.max_user_id(), movielens.max_movie_id(), movielens.max_job_id()) == (4, 9, 20)
    assert movielens.movie_categories() == {"Comedy": 0, "Drama": 1, "Kids": 2}
    assert list(movielens.get_movie_title_dict()) == ["(toy)", "caf\xe9", "story", "toy"]
    assert str(movielens.user_info()[1]) == "<UserInfo id(1), gender(F), age(1), job(10)>"
    assert str(movielens.movie_info()[1]).startswith("<MovieInfo id(1), title(Toy Story ), cat")
    assert movielens.movie_info()[9].value() == [9, [1], [1, 0]]
    samples = [[1, 1, 0, 10, 1, [2, 0], [3, 2], [5]], [4, 0, 6, 20, 9, [1], [1, 0], [-3]]] * 10
    draws = random.Random(3)
    held_out = [sample for sample in samples if draws.random() < 0.4]
    assert list(movielens.test(rand_seed=3, test_ratio=0.4)()) == held_out
    assert sum(shards(movielens, cache).values()) == 20
    cache.put(movielens, "URL", zipped({**files, "ml-1m/ratings.dat": "1::1::5::0\n2::1::5::0"}))
    with pytest.raises(FormatError, match=r"ratings\.dat, line 2"):
        list(movielens.train()())


def test_conll05(cache):
    def put_corpus(props):
        texts = {"words": "Cats\nchase\nthe\nmice\nrunning\n\nHi\n\n", "props": props}
        files = {f"r/{k}/test.wsj.{k}.gz": gzip.compress(v.encode()) for k, v in texts.items()}
        cache.put(conll05, "DATA_URL", tar(files), "conll05st")

    cache.put(conll05, "WORDDICT_URL", "<unk>\nbos\neos\nchase\nthe\nmice\n", "conll05st")
    cache.put(conll05, "VERBDICT_URL", "chase\r\nrun\r\n", "conll05st")
    cache.put(conll05, "TRGDICT_URL", "O\nB-V\nB-A0\nB-A1\nI-A1", "conll05st")
    cache.put(conll05, "EMB_URL", "values", "conll05st")
    props = "- (A0*) *\nchase (V*) *\n- (A1* *\n- * (A0*)\nrun *) (V*)\n\n-\n\n"
    put_corpus(props)
    first, second = conll05.test()()
    repeated = ([i] * 5 for i in (1, 0, 3, 4, 5, 0))
    assert first == ([0, 3, 4, 5, 0], *repeated, [1, 1, 1, 1, 0], [2, 1, 3, 4, 4])
    assert [column[0] for column in second[1:7]] == [4, 5, 0, 2, 2, 1]
    assert second[7:] == ([0, 0, 1, 1, 1], [0, 0, 0, 2, 1])
    assert conll05.get_embedding() == str(cache.path / "conll05st" / "emb")
    assert shards(conll05, cache) == {"conl105_train": 2, "conl105_test": 2}
    for old, new in [("(A1*", "A1"), ("(A1* *", "*"), ("(A1*", "(A9*"), ("(V*) *", "* *")]:
        put_corpus(props.replace(old, new))
        with pytest.raises(RuntimeError, match=r"line \d"):
            list(conll05.test()())


def test_wmt14(cache):
    pairs = f"le chat\tthe cat\nno tab\n{'le ' * 79}\tthe\n{'le ' * 78}\t{'the ' * 80}\n"
    files = {f"wmt14/{part}/{part}": pairs for part in ("train", "test", "gen")}
    files["wmt14/src.dict"] = "<s>\n<e>\n<unk>\nle\nchat\n"
    files["wmt14/trg.dict"] = "<s>\n<e>\n<unk>\ncat\nthe\n"
    cache.put(wmt14, "URL_TRAIN", tar(files))
    wmt14.fetch()  # without the model, which is no longer online
    assert wmt14.get_dict(4)[0] == {0: "<s>", 1: "<e>", 2: "<unk>", 3: "le"}
    assert wmt14.get_dict(9, reverse=False)[1]["the"] == 4
    short, longest = wmt14.gen(4)()
    assert short == ([0, 3, 2, 1], [0, 2, 3], [2, 3, 1])
    assert list(map(len, longest)) == [80, 81, 81]
    assert shards(wmt14, cache) == {"wmt14_train": 2, "wmt14_test": 2}


def test_published_models_load(cache):
    x = paddle.layer.data(name="x", type=paddle.data_type.dense_vector(13))
    parameters, stream = paddle.parameters.create(paddle.layer.fc(input=x, size=1)), io.BytesIO()
    parameters.to_tar(stream)
    cache.put(uci_housing, "URL_MODEL", stream.getvalue(), "fit_a_line.tar")
    cache.put(wmt14, "URL_MODEL", gzip.compress(stream.getvalue()))
    for model in (uci_housing.model(), wmt14.model()):
        assert np.array_equal(model["___fc_layer_0__.w0"], parameters["___fc_layer_0__.w0"])


def test_mq2007(cache, tmp_path):
    documents = [(0, 10), (2, 10), (0, 10), (0, 11), (1, 12)]
    text = "".join(
        f"{grade} qid:{query} {' '.join(f'{k + 1}:{i}' for k in range(46))} #docid = x\n"
        for i, (grade, query) in enumerate(documents)
    )
    files = {"../../MQ2007/Fold1/train.txt": text, "MQ2007/Fold1/test.txt": text + "1 qid:3 2:7"}
    cache.put(mq2007, "URL", rar(files), "MQ2007")
    pairs = [(label[0], a[0], b[45]) for label, a, b in mq2007.train(shuffle=False)]
    assert pairs == [(1, 1, 0), (1, 1, 2)]
    grades, features = next(mq2007.train("listwise", shuffle=False))
    assert (grades.tolist(), features[:, 0].tolist()) == ([[2], [0], [0]], [1, 0, 2])
    assert sorted((grade, x[0]) for grade, x in mq2007.train("pointwise")()) == [(1, 4), (2, 1)]
    assert sorted(item[:2] for item in mq2007.test("plain_txt")) == [(3, 1), (10, 2), (12, 1)]
    *_, (_, sparse) = mq2007.test("pointwise", shuffle=False, fill_missing=0.5)
    assert sparse.tolist() == [0.5, 7] + [0.5] * 44
    written = {str(path.parent.relative_to(cache.path)) for path in tmp_path.rglob("*.txt")}
    assert written == {"MQ2007/MQ2007/MQ2007/Fold1"}


@pytest.mark.parametrize("line", ["1", "1 qid:3", "1 qid:3 1:2 1:3", "1 qid:3 47:1", "1 qid:3 1:"])
def test_mq2007_skips_no_line(cache, line):
    cache.put(mq2007, "URL", rar({"Fold1/train.txt": f"1 qid:1 1:0\n{line}\n"}), "MQ2007")
    with pytest.raises(FormatError, match=r"train\.txt, line 2"):
        list(mq2007.train())


def test_flowers(cache):
    def matlab(**variables):
        stream = io.BytesIO()
        scipy.io.savemat(stream, variables)
        return stream.getvalue()

    jpeg = picture(np.full((8, 10, 3), (200, 100, 0), np.uint8), "JPEG")
    cache.put(flowers, "DATA_URL", tar({f"jpg/image_{i:05}.jpg": jpeg for i in (3, 1, 2, 4)}))
    cache.put(flowers, "LABEL_URL", matlab(labels=[1, 50, 102, 7, 8]))
    cache.put(flowers, "SETID_URL", matlab(tstid=[1, 3], trnid=[2], valid=[4, 5]))
    assert sorted(label for _, label in flowers.train()()) == [0, 101]
    ((pixels, label),) = flowers.test()()
    assert (pixels.shape, pixels.dtype, label) == ((150528,), np.float32, 49)
    assert pixels[:: 224 * 224] == pytest.approx([-103.94, -16.78, 76.32], abs=3)
    samples = flowers.valid(lambda sample: sample, use_xmap=False)()
    assert next(samples) == (jpeg, 6)
    with pytest.raises(FormatError, match=r"no jpg/image_00005\.jpg"):
        next(samples)


def test_voc2012(cache):
    mask, stream = Image.fromarray(np.array([[0, 20, 255]] * 2, np.uint8)), io.BytesIO()
    mask.putpalette(list(range(256)) * 3)
    mask.save(stream, "PNG")
    lists = {"trainval": "a\na\n", "train": "a\n", "val": "b\n"}
    files = {f"ImageSets/Segmentation/{name}.txt": ids for name, ids in lists.items()}
    files["JPEGImages/a.jpg"] = picture(np.full((2, 3, 3), (250, 0, 0), np.uint8), "JPEG")
    files["SegmentationClass/a.png"] = stream.getvalue()
    cache.put(voc2012, "VOC_URL", tar({f"VOCdevkit/VOC2012/{k}": v for k, v in files.items()}))
    assert len(list(voc2012.train()())) == 2
    ((photo, classes),) = voc2012.test()()
    assert (photo.shape, photo[0, 0].argmax(), classes[0].tolist()) == ((2, 3, 3), 0, [0, 20, 255])
    with pytest.raises(FormatError, match=r"no .*JPEGImages/b\.jpg"):
        list(voc2012.val()())
