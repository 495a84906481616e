"""Fuzz targets for tables and other text. test_fuzzed_parsers.py says what a target is."""

import bz2
import contextlib
import gzip
import io
import json
import lzma
import math
import re
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import sampan
from fuzzing import damaged_bytes, damaged_json, damaged_text
from sampan import reader, text
from sampan.cli import _wordnet
from sampan.cluster._launch.hosts import parse_hosts
from sampan.legacy import _flag_syntax
from sampan.legacy._python2 import guess, translation
from sampan.reader import _numbers
from sampan.tasks import _amounts, _dates
from sampan.tasks._table_file import TableFile

ROWS = [{"text": f"a boat, {n}", "count": n, "price": n / 4} for n in range(4)]
TABLES = (
    'text,count,price\na boat,1,2.5\n"two, ""big""\nboats",2,3\n rice ,3,-1e3\nfish,4,NA\n',
    "Sales\n\ntext;count;price\nboat;1;2,5\nrice;2.000;1.234,5\n;;\nfish;3;(4,25)\n",
    "\ufefftext\tcount\tprice\r\nboat\t1\t0.5\r\n\u8239\t2\t\r\nrice\t3\t7\r\n",
    'text\nboat\n\n"rice"\nfish\n',
)
COLUMNS, TYPES = ["text", "count", "price"], {"count": int, "price": float}
SURROGATE = re.compile("[\ud800-\udfff]")


def _as_file(folder, whole, chance):
    """Mostly the damage leaves the encoding alone, which would else be all that is tried."""
    if chance.random() < 0.85:
        data = damaged_text(whole, chance).encode()
    else:
        data = damaged_bytes(whole.encode(chance.choice(["utf-8", "utf-16"])), chance)
    (folder / "file").write_bytes(data)
    return folder / "file"


def _read_table(path, chance):
    """Read it by rows and by columns, which must agree, and then as `sampan fit` does."""
    with contextlib.suppress(sampan.Error):
        list(TableFile(path, "text")())
    columns = COLUMNS[: chance.choice([1, 3, 3])]
    options = {"quoted": chance.choice([None, None, True, False])}
    options |= chance.choice([{}, {"missing": None}, {"missing": None, "blank_rows": True}])
    types = {name: kind for name, kind in TYPES.items() if name in columns}
    try:
        batches = list(reader.table(path, columns, types, batch_size=3, **options)())
    except sampan.FormatError:
        batches = None  # a column may mix types, or hold numbers beyond 64 bits
    rows = list(reader.table(path, columns, types, **options)())
    # Arrow holds no lone surrogates, and a column of mixed types as texts.
    texts = (isinstance(text, str) and not SURROGATE.search(text) for text, *_ in rows)
    if batches is not None and all(texts):
        assert [(*row.values(),) for batch in batches for row in batch.to_pylist()] == rows


def delimited_tables(folder):
    return lambda chance: _read_table(_as_file(folder, chance.choice(TABLES), chance), chance)


def json_tables(folder):
    def run(chance):
        rows = [damaged_json(row, chance) if chance.random() < 0.3 else row for row in ROWS]
        whole = chance.choice([json.dumps(rows, indent=1), "\n".join(map(json.dumps, rows))])
        (path := folder / "file").write_text(whole)
        _read_table(path if chance.random() < 0.5 else _as_file(folder, whole, chance), chance)

    return run


def packed_tables(folder):
    table, parquet, archive = TABLES[0].encode(), io.BytesIO(), io.BytesIO()
    pq.write_table(pa.Table.from_pylist(ROWS), parquet, compression="none", store_schema=False)
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr(zipfile.ZipInfo("a.csv"), table, zipfile.ZIP_DEFLATED)
    wholes = [gzip.compress(table, mtime=0), bz2.compress(table), lzma.compress(table, preset=0)]
    wholes += [pa.compress(table, codec, asbytes=True) for codec in ("zstd", "lz4")]
    wholes += [archive.getvalue(), parquet.getvalue()] * 3

    def run(chance):
        (folder / "file").write_bytes(damaged_bytes(chance.choice(wholes), chance))
        _read_table(folder / "file", chance)

    return run


def cells(_):
    """Numbers, amounts and dates. Their callers turn a ValueError into a `sampan.Error`."""
    wholes = ["1,234.50", "(1.234,5)", "1 234e-2", "12", "-$1,200.50", "35 %", "4.5 kg", "EUR 3,20"]
    wholes += ["2024-12-31T23:59:01.5+01:00", "Tue, 31 Dec 2024 11:59 pm", "3/14/24", "1.2.2024"]

    def run(chance):
        cell, mark = damaged_text(chance.choice(wholes), chance), chance.choice([None, ".", ","])
        unit, order = _amounts.unit_of([cell]) or "", _dates.order_of([cell])
        readers = [
            lambda: _numbers.number(cell, chance.choice([int, float]), mark, True),
            lambda: _amounts.value(cell, unit, _amounts.mark_of([cell], unit)),
            lambda: _dates.seconds(cell, order if _dates.is_date(cell) else None),
        ]
        try:
            value = chance.choice(readers)()
        except ValueError as error:
            raise sampan.DataError(str(error)) from None
        assert value is None or not math.isnan(value)

    return run


def tagged_sentences(folder):
    wholes = [
        "-DOCSTART- O\n\nAnn NNP B-PER\nrows VBZ O\n\n# id = 2\nOslo NNP B-LOC\n# SYM O\n",
        "# text = a b\n"
        + "".join(f"{n}\tboat\tboat\tNOUN" + "\t_" * 6 + "\n" for n in (1, "1-2", 2)),
    ]

    def run(chance):
        path = _as_file(folder, chance.choice(wholes), chance)
        for tokens, tags in reader.conll(path, tag_column=chance.choice([None, None, 1, -2]))():
            assert len(tokens) == len(tags) > 0

    return run


def word_vectors(folder):
    lines = "boat 0.5 -1 2e-3\n. . . 1 2 3\nRice 0.25 0 1\n"

    def run(chance):
        path = _as_file(folder, chance.choice([lines, "3 3\n" + lines]), chance)
        assert all(map(math.isfinite, text.load_vectors(path, ["boat", "rice", "fish"]).flat))

    return run


def tokens(_):
    whole = "It's a Caf\xe9\u0301, \ufb01ne \uff21 \u8239\u0e19\u0e49 \U0001f44d\U0001f3fd 3.5!"

    def run(chance):
        given, lower = damaged_text(whole, chance), chance.random() < 0.5
        placed = text.tokenize(given, lower=lower, offsets=True)
        assert [token for token, _, _ in placed] == text.tokenize(given, lower=lower)
        assert all(0 <= start < end <= len(given) for _, start, end in placed)

    return run


def command_inputs(_):
    """Lists of hosts, classic flags, and the demo's WordNet."""
    nouns = "  1 A licence\n" + "00001740 06 n 01 sampan 0 000 | a flat boat\n" * 12
    flags = {"config": str, "use_gpu": bool, "port": int}
    parsers = {
        "me@node1:22, [::1]:2222 node-2": parse_hosts,
        "--config a --nouse_gpu -port=1": lambda line: _flag_syntax.split(line.split(" "), flags),
        nouns: lambda lines: _wordnet._parse(lines.encode(), "nouns"),
    }

    def run(chance):
        whole = chance.choice(list(parsers))
        parsers[whole](damaged_text(whole, chance))

    return run


def python2_source(_):
    files = sorted((Path(__file__).parents[1] / "legacy" / "python2").glob("*.py2"))
    wholes = [part for file in files for part in file.read_bytes().split(b"\n\n")]

    def run(chance):
        source = damaged_bytes(chance.choice(wholes), chance)
        assert guess.version(source) in (2, 3, None)
        try:
            translation.compile_text(*translation.read_source(source, "a.py"), "a.py")
        except SyntaxError as error:
            raise sampan.FormatError(str(error)) from None

    return run


TARGETS = [
    delimited_tables,
    json_tables,
    packed_tables,
    cells,
    tagged_sentences,
    word_vectors,
    tokens,
    command_inputs,
    python2_source,
]
