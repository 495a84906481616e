import itertools
import pickle
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import sampan
from sampan.legacy import _pool
from sampan.legacy._config.state import DataConfig
from sampan.legacy._list_files import list_lines
from sampan.legacy._provider import Source
from sampan.legacy.trainer import PyDataProvider2 as P

ID = P.integer_value(1000)


@pytest.fixture
def source(work, monkeypatch):
    def make(generator, *, lines=("0", "1"), order=("x",), train=True, args=None, **options):
        module = types.ModuleType("data")
        module.process = P.provider(**{"input_types": [ID], **options})(generator)
        monkeypatch.setitem(sys.modules, "data", module)
        config = DataConfig(list(lines), "data", "process", pickle.dumps(args or {}))
        return Source(config, order, train)

    return make


def hundred(settings, line):
    yield from range(100 * int(line), 100 * int(line) + 100)


def ids(source, size=7):
    return [sample[0] for samples, _ in source.batches(size) for sample in samples]


@pytest.mark.parametrize(
    ("wish", "train", "shuffles"),
    [(None, True, True), (None, False, False), ("OFF", True, False), (1, False, True),
     (False, True, False)],
)  # fmt: skip
def test_who_shuffles(source, wish, train, shuffles):
    found = ids(source(hundred, should_shuffle=wish, train=train))
    assert sorted(found) == list(range(200))
    assert (found != sorted(found)) == shuffles


@pytest.mark.parametrize(
    "options", [{"should_shuffle": "maybe"}, {"cache": "all"}, {"shuffle": False}]
)
def test_an_option_that_is_not_understood_is_refused(source, options):
    with pytest.raises((sampan.ModelError, TypeError), match=next(iter(options))):
        source(hundred, **options)


@pytest.mark.parametrize(
    ("options", "held"),
    [({}, 200), ({"pool_size": sys.maxsize}, 200), ({"pool_size": 30}, 30),
     ({"pool_size": 30, "min_pool_size": 50}, 30), ({"min_pool_size": 20}, 20),
     ({"min_pool_size": 0}, 1)],
)  # fmt: skip
def test_a_pool_holds_what_it_was_told_and_loses_nothing(source, options, held):
    read = []

    def counting(settings, line):
        for item in hundred(settings, line):
            read.append(item)
            yield item

    batches = source(counting, **options).batches(1)
    first = next(batches)
    assert len(read) == held
    assert sorted(samples[0][0] for samples, _ in [first, *batches]) == list(range(200))


def test_a_small_pool_mixes_the_files(source):
    start = ids(source(hundred, pool_size=10))[:30]
    assert min(start) < 100 <= max(start)


def test_a_pool_stops_growing_at_the_memory_limit(source, monkeypatch):
    monkeypatch.setattr(_pool, "_memory_in_use", lambda: 0.6)
    sampan.init(memory_threshold_on_load_data=0.5)
    endless = source(lambda settings, line: itertools.count())
    assert max(next(endless.batches(5))[0])[0] < 1030


def test_a_cached_pass_is_replayed_in_a_new_order_but_a_broken_one_is_not(source):
    calls = []
    cached = source(
        lambda settings, line: calls.append(line) or hundred(settings, line),
        cache=P.CacheType.CACHE_PASS_IN_MEM,
        min_pool_size=5,
        lines=["0"],
    )
    next(cached.batches(1))
    passes = [ids(cached) for _ in range(3)]
    assert calls == ["0", "0"]
    assert passes[1] != passes[2]
    assert sorted(passes[1]) == sorted(passes[2]) == list(range(100))


@pytest.mark.parametrize(
    ("may_exceed", "expected"),
    [(True, [[2, 2, 2], [9], [1]]), (False, [[2, 2], [2], [9], [1]])],
)
def test_weights_fill_batches(source, may_exceed, expected):
    weighed = source(
        lambda settings, line: [2, 2, 2, 9, 1],
        lines=["-"],
        train=False,
        calc_batch_size=lambda sample: sample[0],
        can_over_batch_size=may_exceed,
    )
    assert list(weighed.batches(5)) == [([[n] for n in batch], sum(batch)) for batch in expected]


def test_the_hook_gets_its_arguments_and_overrides_the_options(source):
    def hook(settings, file_list, is_train, input_order, extra):
        settings.input_types = {"b": ID, "a": ID, "spare": ID}
        settings.slots = settings.generator = [ID]
        settings.should_shuffle = False
        settings.seen = (file_list, is_train, input_order, extra)

    def generator(settings, line):
        yield {"b": settings.seen, "a": line, "more": 0}
        yield 1, 2, 3

    hooked = source(generator, init_hook=hook, order=("a", "b"), lines=[" "], args={"extra": 5})
    assert list(hooked.batches(9)) == [([[" ", ([" "], True, ["a", "b"], 5)], (1, 2, 3)], 2)]


@pytest.mark.parametrize(
    ("of_type", "good", "bad", "message"),
    [
        (P.dense_vector(2), np.ones(2, "f4"), [1.0], "has 1 numbers"),
        (P.dense_vector(1), [1.0], [1], "where a float belongs"),
        (P.integer_value(3), np.int64(2), 3, "from 0 to 2"),
        (P.integer_sequence(3), [], None, "None where a list belongs"),
        (P.integer_value_sub_sequence(3), [[1]], [[0], [0.5]], "0.5 where an integer"),
        (P.sparse_binary_vector(3), [0, 2], [1, 1], "twice"),
        (P.sparse_float_vector(3), [(0, 0.5)], [1], "pairs"),
    ],
)
def test_checks_stop_or_drop(source, of_type, good, bad, message):
    options = {"input_types": [of_type], "check": True, "lines": ["f"], "train": False}
    with pytest.raises(sampan.DataError, match=f"sample 1 of 'f': input 'x' .*{message}"):
        ids(source(lambda settings, line: [good, bad], **options))
    dropping = source(lambda settings, line: [good, bad, good], check_fail_continue=True, **options)
    assert len(ids(dropping)) == 2


@pytest.mark.parametrize(
    ("options", "item", "message"),
    [
        ({"input_types": None}, 0, "has no input_types"),
        ({"input_types": {"y": ID}}, 0, "no type for the input 'x'"),
        ({"input_types": [ID, ID]}, 0, "has 2 input_types"),
        ({"input_types": [P.dense_vector]}, 0, "needs one such as"),
        ({}, {"x": 0}, "input_types must be one too"),
        ({"input_types": [ID, ID], "order": "xy"}, 5, "a sample is a list"),
        ({"calc_batch_size": str}, 0, "calc_batch_size gave"),
        ({"pool_size": "many"}, 0, "must be an integer"),
    ],
)
def test_mistakes(source, options, item, message):
    with pytest.raises(sampan.Error, match=message):
        ids(source(lambda settings, line: [item], **options))


@pytest.mark.parametrize(
    ("contents", "lines"),
    [
        (b"a b\n\nc", ["a b", "c"]),
        (b"\xef\xbb\xbfa\r\nc\r\n", ["a", "c"]),
        ("é\n".encode("utf-16"), ["é"]),
        (b" \n", [" "]),
        (b"", []),
    ],
)
def test_list_files(work, contents, lines):
    Path("list").write_bytes(contents)
    assert list_lines("list") == lines


@pytest.mark.parametrize(("name", "encoding"), [("训练数据.txt", "gbk"), ("café.txt", "cp1252")])
def test_a_list_s_encoding_is_not_guessed(work, name, encoding):
    Path(name).touch()
    Path("list").write_bytes(f"plain\r\n{name}\r\n".encode(encoding))
    with pytest.raises(sampan.FormatError, match=r"list, line 2: .*save the file as UTF-8$"):
        list_lines("list")


@pytest.mark.parametrize(("sign", "length"), [("print 'old'", 6), ("f'new'", 2)])
def test_lines_and_config_arguments_are_the_strings_of_the_users_python(work, sign, length):
    Path("a.list").write_text("好评\n", "utf-8")
    work.write(
        f"""
        {sign}
        word = get_config_arg('word', str)
        assert word == '好评' and len(word) == {length}
        define_py_data_sources2('a.list', [word], 'data', 'process')
        settings(1)
        outputs(sum_cost(fc_layer(data_layer('x', 1), 1)))
        """,
        f"""
        {sign}
        @provider([dense_vector(1)])
        def process(settings, line):
            assert [line] == settings.file_list == ['好评']
            yield [len(line)]
            assert len(line) == {length}
        """,
    )
    assert " Test samples=1 " in work.train("--config_args=word=好评")
