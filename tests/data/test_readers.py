"""Decorators and simple creators of readers."""

import gc
import gzip
import itertools
import os
import random
import sys
import threading
import traceback
import tracemalloc

import numpy as np
import pytest

from sampan import reader
from sampan._errors import DataError, Error, FormatError


def numbers(count):
    return lambda: iter(range(count))


def reader_threads():
    return sum(thread.name == "sampan-reader" for thread in threading.enumerate())


BACKGROUND = {
    "buffered": lambda r: reader.buffered(r, 3),
    "ordered": lambda r: reader.xmap_readers(lambda x: x, r, 3, 2, order=True),
    "unordered": lambda r: reader.xmap_readers(lambda x: x, r, 3, 2),
    "nested": lambda r: reader.buffered(
        reader.shuffle(reader.xmap_readers(lambda x: x, reader.buffered(r, 2), 2, 2), 1), 2
    ),
}
background = pytest.mark.parametrize("wrap", BACKGROUND.values(), ids=BACKGROUND)


def test_map_chain_and_firstn():
    assert list(reader.map_readers(lambda a, b: a + b, numbers(3), numbers(9))()) == [0, 2, 4]
    assert list(reader.chain(numbers(2), numbers(0), numbers(1))()) == [0, 1, 0]
    source = itertools.count()
    assert list(reader.firstn(lambda: source, 3)()) == [0, 1, 2]
    assert next(source) == 3


def test_shuffle_permutes_blocks_with_the_global_generator():
    random.seed(4)
    blocks = [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    for block in blocks:
        random.shuffle(block)
    random.seed(4)
    assert list(reader.shuffle(numbers(10), 4.0)()) == list(itertools.chain(*blocks))
    assert list(reader.shuffle(numbers(5), 0)()) == [0, 1, 2, 3, 4]


def test_compose_splices_only_tuples():
    composed = reader.compose(lambda: [(1, 2)], lambda: [[3, 4]], lambda: [None])
    assert list(composed()) == [(1, 2, [3, 4], None)]


def test_compose_raises_on_reaching_a_mismatch():
    items = reader.compose(numbers(2), numbers(1))()
    assert next(items) == (0, 0)
    with pytest.raises(reader.ComposeNotAligned, match="reader 1 ended after 1 items"):
        next(items)
    assert list(reader.compose(numbers(2), numbers(1), check_alignment=False)()) == [(0, 0)]


def test_batch_by_tokens_fills_batches_in_order():
    samples = [([0] * n, 1) for n in (3, 2, 1, 9, 0, 4)]
    batches = list(reader.batch_by_tokens(lambda: samples, 5)())
    assert [[len(ids) for ids, _ in batch] for batch in batches] == [[3, 2], [1], [9], [0, 4]]
    nested = [([[1, 2], [3]], "a label"), (np.zeros((2, 40)), np.float32(1)), ([1],)]
    assert [len(batch) for batch in reader.batch_by_tokens(lambda: nested, 5)()] == [2, 1]
    assert list(reader.batch_by_tokens(numbers(4), 3, length=np.int64)()) == [[0, 1], [2], [3]]
    with pytest.raises(DataError, match="tuple or list of columns"):
        list(reader.batch_by_tokens(numbers(4), 3)())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: reader.shuffle([1, 2], 2), "expected a reader"),
        (lambda: reader.buffered(numbers(1), -1), "size must be a whole number"),
        (lambda: reader.firstn(numbers(1), "3"), "n must be a whole number"),
        (lambda: reader.xmap_readers(str, numbers(1), 0, 1), "process_num"),
        (lambda: reader.map_readers(None, numbers(1)), "func must be a function"),
        (lambda: reader.batch_by_tokens(numbers(1), 0.5), "max_tokens"),
        (lambda: reader.creator.text_file(3), "path of a file"),
    ],
)
def test_bad_arguments_fail_at_once(make, message):
    with pytest.raises(Error, match=message):
        make()


@background
def test_every_pass_of_a_background_reader_is_complete(wrap):
    wrapped = wrap(numbers(200))
    arrange = list if wrap in (BACKGROUND["buffered"], BACKGROUND["ordered"]) else sorted
    for _ in range(3):
        assert arrange(wrapped()) == list(range(200))
    assert list(wrap(numbers(0))()) == []


def test_order_is_kept_when_the_first_item_finishes_last():
    third_done = threading.Event()

    def mapper(item):
        if item == 0:
            assert third_done.wait(30)
        elif item == 2:
            third_done.set()
        return item

    assert list(reader.xmap_readers(mapper, numbers(5), 2, 2, order=True)()) == [0, 1, 2, 3, 4]


@background
@pytest.mark.parametrize("kind", [ValueError, SystemExit])
def test_an_exception_reaches_the_consumer_with_its_traceback(wrap, kind):
    def faulty():
        yield from (0, 1)
        raise kind("third sample")

    items = wrap(faulty)()
    assert {next(items), next(items)} == {0, 1}
    with pytest.raises(kind, match="third sample") as caught:
        next(items)
    assert "faulty" in [frame.name for frame in traceback.extract_tb(caught.tb)]
    assert reader_threads() == 0


@pytest.mark.parametrize("order", [False, True])
def test_a_mappers_exception_ends_an_endless_pass(order):
    with pytest.raises(ZeroDivisionError):
        list(reader.xmap_readers(lambda x: 1 / (x - 7), itertools.count, 3, 4, order)())
    assert reader_threads() == 0


@background
def test_dropped_passes_end_their_threads_and_close_their_sources(wrap):
    closed = []

    def endless():
        try:
            yield from itertools.count()
        finally:
            closed.append(True)

    for _ in range(100):
        next(wrap(endless)())
    assert (reader_threads(), len(closed)) == (0, 100)


def test_reading_ahead_is_bounded():
    source = itertools.count()
    next(reader.buffered(lambda: source, 5)())
    assert next(source) <= 6


def test_seven_nested_readers_leak_nothing():
    payload = np.zeros(3)
    chain = reader.map_readers(lambda x: (payload, x), reader.creator.text_file(__file__))
    chain = reader.xmap_readers(lambda x: x, reader.shuffle(chain, 7), 2, 4)
    chain = reader.buffered(reader.compose(chain, numbers(200)), 4)
    chain = reader.batch_by_tokens(reader.firstn(chain, 150), 9)

    def after_passes(count):
        for _ in range(count):
            assert sum(map(len, chain())) == 150
        gc.collect()
        files = len(os.listdir("/dev/fd"))
        return tracemalloc.get_traced_memory()[0], sys.getrefcount(payload), reader_threads(), files

    tracemalloc.start()
    try:
        before, after = after_passes(2), after_passes(15)
    finally:
        tracemalloc.stop()
    assert after[0] - before[0] < 20_000
    assert after[1:] == before[1:]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("bufsize", [1, 3, 8192])
def test_a_pipe_gives_whole_lines_on_every_pass(scratch, bufsize):
    data = "caf\xe9||||two||last".encode()
    (scratch / "plain").write_bytes(data)
    (scratch / "gzip").write_bytes(gzip.compress(data[:5]) + gzip.compress(data[5:]))
    for kind in ("plain", "gzip"):
        piped = reader.pipe_reader(f"cat {kind}", list, bufsize, kind, line_break="||")
        assert list(piped()) == list(piped()) == ["caf\xe9", "", "two", "last"]
    blocks = reader.pipe_reader("cat plain", lambda block: [block], bufsize, cut_lines=False)
    assert b"".join(blocks()) == data


def test_a_pipe_reports_failures(scratch):
    (scratch / "data").write_bytes(b"a\n\xff\n")
    with pytest.raises(DataError, match="`false` failed with exit status 1"):
        list(reader.pipe_reader("false", list)())
    with pytest.raises(FormatError, match=r"line 2 .* not UTF-8"):
        list(reader.pipe_reader("cat data", list)())
    with pytest.raises(FormatError, match="not whole gzip"):
        list(reader.pipe_reader("cat data", list, file_type="gzip")())
    for arguments in [(["cat"], list), ("cat", None), ("cat", list, 1, "zip")]:
        with pytest.raises(TypeError):
            reader.pipe_reader(*arguments)


def test_a_dropped_pipe_ends_its_command(scratch):
    (scratch / "endless.sh").write_text("echo $$; exec sleep 600")
    process_id = int(next(reader.pipe_reader("sh endless.sh", list)()))
    with pytest.raises(ProcessLookupError):
        os.kill(process_id, 0)


def test_np_array_slices_the_first_axis():
    assert [row.tolist() for row in reader.creator.np_array(np.eye(2))()] == [[1, 0], [0, 1]]
    assert list(reader.creator.np_array(np.array(5))()) == [5]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_text_file_gives_the_lines_as_they_are(scratch, encoding, end):
    lines = [" caf\xe9 ", "", "form\x0cfeed\u2026"]
    (scratch / "text").write_bytes(end.join(lines).encode(encoding))
    assert list(reader.creator.text_file("text", encoding)()) == lines
    if encoding == "cp1252":
        with pytest.raises(FormatError, match=r"text, line 1: .*encoding="):
            list(reader.creator.text_file("text")())
    else:
        assert list(reader.creator.text_file("text")()) == lines
