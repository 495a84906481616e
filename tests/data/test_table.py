"""reader.table, on files as people save them."""

import bz2
import contextlib
import csv
import gzip
import io
import json
import lzma
import subprocess
import sys
import tarfile
import tracemalloc
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sampan import reader
from sampan._base import files as _files
from sampan._errors import Error, FormatError
from sampan.reader import _blocks, _columns, _delimited
from sampan.reader._source import Source

COLUMNS = ["id", "text", "price"]
ROWS = [("007", 'a "caf\xe9", then\nhome', 1234.5), ("NA", "plain", -2.0)]
HEADER = "id,text,price\n"
BODY = '007,"a ""caf\xe9"", then\nhome",1234.5\nNA,plain,-2\n'
CLEAN = HEADER + BODY
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "data"

    def read(content, columns=COLUMNS, types=None, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        types = {"price": float} if columns is COLUMNS else types
        return alike_in_batches(path, columns, types, **options)

    return read


def alike_in_batches(path, columns, types, **options):
    """Return the rows, or raise their error, once whole columns have given the same."""

    def outcome(**more):
        try:
            found = list(reader.table(path, columns, types, **options | more)())
        except FormatError as error:
            return error
        if "batch_size" not in more:
            return found
        assert all(len(table) == 1000 for table in found[:-1])
        return [row for t in found for row in zip(*(c.to_pylist() for c in t.columns), strict=True)]

    rows = outcome()
    gaps = {"missing": None} if "missing" in options else {}
    expected, found = outcome(**gaps) if gaps else rows, outcome(batch_size=1000, **gaps)
    assert repr(found) == repr(expected)
    if isinstance(rows, FormatError):
        raise rows
    return rows


def delimited(delimiter):
    return CLEAN.replace(",", delimiter).replace(f"{delimiter} then", ", then")


def zipped(**files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def parquet(records):
    stream = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), stream, row_group_size=1)
    return stream.getvalue()


ALIKE = {
    "clean": CLEAN,
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16")},
    "big-endian utf-16": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "decomposed accents": CLEAN.replace("\xe9", "e\u0301"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": delimited("\t"),
    "bars": delimited("|"),
    "decimal commas": delimited(";").replace("1234.5", "1.234,5"),
    "spaces": " id , text , price \n" + BODY.replace('7,"', '7 , "').replace('",1', '",  1'),
    "header case": HEADER.upper() + BODY,
    "empty rows": "\n" + HEADER + ",,\n  \n" + BODY + ",,\n\n",
    "title": 'Prices; "draft,,\n,,\n# by: me\n' + CLEAN,
    "title with an open quote": '"Prices\n' + CLEAN,
    "separator hint": "sep=:\n" + delimited(":"),
    "names of groups": "Film,Film,\n" + CLEAN,
    "export details": "# by: a, b, c, d\nDate,today\n" + CLEAN,
    "delimiter after the header": "id,text,price,\n" + BODY,
    "delimiter after a row": CLEAN.replace("-2", "-2,,"),
    "gzip": gzip.compress(CLEAN.encode("utf-16"), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(**{"a.csv": CLEAN, "__MACOSX/._a.csv": "x"}),
    "json lines": JSON_LINES,
    "untidy json lines": "// export\n\n"
    + JSON_LINES.replace('"id"', '"ID"').replace("-2.0", '"-2"'),
    "json array": json.dumps(RECORDS, indent=2),
    "parquet": parquet(RECORDS),
    "gzipped parquet": gzip.compress(parquet(RECORDS), mtime=0),
}


@pytest.mark.parametrize("form", ALIKE)
def test_every_way_of_saving_reads_alike(read, form):
    assert read(ALIKE[form]) == ROWS


BROKEN = {
    "empty": ("", "empty; expected the columns"),
    "no column": ("Title\nid,body,price\n", "line 2: no column 'text'; .* 'id', 'body', 'price'"),
    "two columns": ("id,Text,TEXT,price\n", "line 1: 2 columns could be 'text'"),
    "long row": (CLEAN + "1,a,b,2\n", "line 5: 4 cells .* but line 1 has 3"),
    "short row": (CLEAN + "1,a\n", "line 5: 2 cells"),
    "open quote": (CLEAN + '1,"a,2\n2,b,3\n', "line 5: a quote .* not closed"),
    "inner quote": (CLEAN + '1,"a "b" c",2\n', "line 5: text follows"),
    "word": (CLEAN + "1,a,1_0\n", "line 5, column 'price': '1_0' is not a number"),
    "missing": (CLEAN + "1,a,NaN\n", "line 5, column 'price': .* pass missing="),
    "two marks": (CLEAN + '1,a,"2,5"\n', "line 5, .* decimal mark"),
    "totals": (CLEAN + "Total,,1232.5\n", "line 5: .* looks like totals"),
    "two encodings": (CLEAN.encode() + b"1,\xe9,2\n", "line 5: .* not UTF-8.* encoding="),
    "gbk": (HEADER.encode() + "1,\u597d,2".encode("gbk"), "line 2: .* name its encoding"),
    "unmarked utf-16": (HEADER.encode("utf-16-le"), "line 1: .* name its encoding"),
    "utf-32": (CLEAN.encode("utf-32"), "line 1: .*UTF-32.* save the file as UTF-8"),
    "units": (HEADER + ",,EUR\n" + BODY, r"line 2: .* looks like units.*skip_lines=\[2\]"),
    "joined files": (CLEAN + CLEAN, r"line 5, .*'price' is not a number.*skip_lines=\[5\]"),
    "code fence": (f"```csv\n{CLEAN}```\n", r"line 6: 1 cell \('```'\).*skip_lines=\[6\]"),
    "raised digit": (CLEAN + "1,a,10\xb3\n", "line 5, .* is not a number"),
    "cut utf-16": (CLEAN.encode("utf-16")[:-1], "line 4: has bytes that are not UTF-16LE"),
    "cut gzip": (ALIKE["gzip"][:-9], "cut short"),
    "cut parquet": (ALIKE["parquet"][:-9], "not a readable Parquet"),
    "workbook": (zipped(**{"[Content_Types].xml": ""}), "save it as CSV"),
    "zip of two": (zipped(a="", b=""), "zip archive of 2 files"),
    "bad json": (JSON_LINES + '{"id": 1\n', "line 3: not JSON"),
    "deep json": (JSON_LINES + "[" * 100_000, "line 3: not JSON"),
    "json list": (JSON_LINES + "[1]", "line 3: expected a JSON object"),
    "no key": (JSON_LINES + '{"id": 1}', "line 3: no column 'text'"),
}


@pytest.mark.parametrize("form", BROKEN)
def test_a_fault_is_named_with_its_file_and_line(read, form):
    content, message = BROKEN[form]
    with pytest.raises(FormatError, match=f"data.*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["007", "12.0", "1.2e3", "\u22124", "(5)", "6-"], int, [7, 12, 1200, -4, -5, -6]),
        (["9007199254740993.0", "1,234,567", "12,34,567"], int, [2**53 + 1, 1234567, 1234567]),
        (["1,234", "0,5", "1\xa0000,25", "2.000"], float, [1.234, 0.5, 1000.25, 2000]),
        (["1,234", ".5", "1'000", "\uff11.\uff15", "-inf"], float, [1234, 0.5, 1000, 1.5, -1e999]),
    ],
)
def test_numbers_as_people_write_them(read, cells, kind, expected):
    rows = read("n;other\n" + "".join(f"{cell};x\n" for cell in cells), ["n"], {"N": kind})
    assert rows == [(number,) for number in expected]
    assert {type(row[0]) for row in rows} == {kind}


def test_a_doubtful_decimal_mark_needs_evidence_or_the_option(read):
    for content in ("n;m\n1.234;1", 'n,m\n"1,234",1'):
        with pytest.raises(FormatError, match=r"line 2.*could be .* pass decimal="):
            read(content, ["n"], {"n": float})
    assert read("n,m\n1.234,1", ["n"], {"n": float}) == [(1.234,)]
    assert read("n;m\n1.234;1", ["n"], {"n": float}, decimal=",") == [(1234,)]
    assert read("n;m\n1.234;0,5", ["n", "m"], {"n": float, "m": float}) == [(1234, 0.5)]


@pytest.mark.parametrize("cell", ["1.5", "1e999999999", "1e99999999999999999999", "inf"])
def test_an_int_is_never_rounded_or_huge(read, cell):
    with pytest.raises(FormatError, match="line 2, column 'n'"):
        read(f"n\n{cell}", ["n"], {"n": int})


def test_missing_stands_for_absent_numbers_and_nulls(read):
    assert read(HEADER + "NA,,\n1,a,n/a", missing=0) == [("NA", "", 0), ("1", "a", 0)]
    sparse = '{"id": 1, "text": null}\n{}\n{"price": 2}'
    assert read(sparse, missing=-1) == [(1, -1, -1), (-1, -1, -1), (-1, -1, 2)]
    with pytest.raises(FormatError, match="no column 'prize'"):
        read(sparse, ["id", "prize"], missing=-1)
    assert read(parquet([{"id": [1, 2], "text": None, "price": 3}])) == [([1, 2], None, 3.0)]


def test_positions_need_no_header(read):
    assert read("1\t\ta,b\n0\t5\tc,d\n", [2, 0], {0: int}) == [("a,b", 1), ("c,d", 0)]
    assert read(CLEAN, [0], header=True) == [("007",), ("NA",)]
    with pytest.raises(FormatError, match="no column 3"):
        read(CLEAN, [3])


@pytest.mark.parametrize("title", ["Prices\n", "Prices,,\n,,\nMarch,,\n"])
def test_positions_find_the_header_below_a_title(read, title):
    assert read(title + CLEAN, [0], header=True) == [("007",), ("NA",)]


def test_a_doubtful_delimiter_needs_the_option(read):
    doubtful = "red|blue,1\nold|new,0\n"
    with pytest.raises(FormatError, match="divide alike"):
        read(doubtful, [0, 1])
    assert read(doubtful, [1], delimiter=",") == [("1",), ("0",)]
    assert read("1,5;a\n2,5;b\n", [0], {0: float}) == [(1.5,), (2.5,)]
    assert read("1;yes, sir\n2;no, sir\n", [1]) == [("yes, sir",), ("no, sir",)]


def test_the_header_of_numpy_savetxt(read):
    assert read("# x,y\n1,2\n", ["x", "y"]) == [("1", "2")]


def test_an_assumed_decimal_mark_cannot_change_later(read):
    content = "n\tm\n1.234\t1\n" + "5\t1\n" * 1000 + "1,5\t1\n"
    with pytest.raises(FormatError, match=r"line 1003.*pass decimal=','"):
        read(content, ["n"], {"n": float})


def test_an_id_that_excel_shortened_is_refused(read):
    with pytest.raises(FormatError, match="last digits"):
        read("n\n1.23457E+15", ["n"], {"n": int})
    assert read("n\n1.23457E+15", ["n"], {"n": float}) == [(1.23457e15,)]


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_tar_archive_is_not_read_as_text(read, form):
    stream, member = io.BytesIO(), tarfile.TarInfo("data.csv")
    member.size = len(CLEAN.encode())
    with tarfile.open(fileobj=stream, mode="w:gz", format=form) as archive:
        archive.addfile(member, io.BytesIO(CLEAN.encode()))
    with pytest.raises(FormatError, match="binary data"):
        read(stream.getvalue(), ["text", "price"])


def test_an_arrow_file_is_not_read_as_text(read):
    stream, table = io.BytesIO(), pa.Table.from_pylist(RECORDS)
    with pa.ipc.new_file(stream, table.schema) as writer:
        writer.write_table(table)
    with pytest.raises(FormatError, match="data, line 1: "):
        read(stream.getvalue())


def test_one_name_is_not_confused_with_a_title_or_a_cell(read):
    assert read("text\nhello, world\n\nbye\n", ["text"]) == [("hello, world",), ("bye",)]
    assert read("Text\n\nid,text\n1,a\n", ["text"]) == [("a",)]
    with pytest.raises(FormatError, match="line 1: no column 'spam'"):
        read("text,label\nhi,ham\nbuy,spam\nbye,ham\n", ["spam"])


def test_a_header_of_one_cell_is_not_taken_for_a_title(read):
    with pytest.raises(FormatError, match=r"line 1: .*skip_lines=\[1\], or quote line 2"):
        read("text\ntext;a\nb;c\n", ["text"])
    assert read("text\ntext;a\nb;c\n", ["text"], skip_lines=[1]) == [("b",)]
    assert read('text\n"text;a"\nb;c\n', ["text"]) == [("text;a",), ("b;c",)]


def test_quotation_marks_in_tsv(read):
    speech = 'a\tb\n"Hi" he said\t5" disk\n'
    with pytest.raises(FormatError, match=r"line 2: .*quoted=False"):
        read(speech, ["a", "b"])
    assert read(speech, ["a", "b"], quoted=False) == [('"Hi" he said', '5" disk')]
    stray = 'a\tb\n"one\t1\ntwo"\t2\n'
    with pytest.raises(FormatError, match=r"line 2: .*quoted=False"):
        read(stray, ["a"])
    assert read(stray, ["a"], quoted=False) == [('"one',), ('two"',)]
    assert read(stray, ["a"], quoted=True) == [("one\t1\ntwo",)]


@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize("delimiter", "\t,;|")
@pytest.mark.parametrize("order", [1, -1])
def test_stray_quotes_do_not_merge_rows(read, gap, delimiter, order):
    rows = [row[::order] for row in [("word", "tag"), ('"', "MARK"), ("Go", "VERB"), ('"', "MARK")]]
    lines = [delimiter.join(row) + "\n" for row in rows]
    content = "".join([*lines[:3], gap, lines[3]])
    with pytest.raises(FormatError, match=r"line 2: .*quoted=False"):
        read(content, rows[0])
    assert read(content, rows[0], quoted=False) == rows[1:]


def test_a_cell_of_several_lines_is_not_taken_for_rows(read):
    assert read('a,b\n"Well, yes\nand no",1\n', ["a"]) == [("Well, yes\nand no",)]
    assert read('a\tb\n"Yes\n\nand no"\t1\n', ["a"]) == [("Yes\n\nand no",)]


def test_only_bare_cells_lose_their_spaces(read):
    assert read('a,b,c\n x , " ""x"" ", x \n', ["a", "b", "c"]) == [("x", ' "x" ', "x")]


def test_rows_that_are_not_data_are_skipped_only_on_request(read):
    assert read(HEADER + ",,EUR\n" + BODY, skip_lines=[2]) == ROWS
    assert read(HEADER + ",,EUR\n1,a,2\n", ["price"], skip_lines=[]) == [("EUR",), ("2",)]
    assert read(CLEAN + "Total,,1\nSource: me\n,,\n", skip_footer=2) == ROWS
    assert read(CLEAN + "Total,,1\n", skip_footer=0)[-1] == ("Total", "", 1)
    assert read(CLEAN + "Total,,1\n", skip_lines=[])[-1] == ("Total", "", 1)
    assert read("word,n\ntotal,1\n", ["word"]) == [("total",)]


def test_skipping_holds_for_every_format(read):
    assert read(JSON_LINES, skip_lines=[1]) == ROWS[1:]
    assert read(JSON_LINES, skip_footer=1) == read(ALIKE["parquet"], skip_footer=1) == ROWS[:1]
    with pytest.raises(FormatError, match="has no lines"):
        read(ALIKE["parquet"], skip_lines=[1])


def test_a_row_that_equals_the_header_is_data(read):
    assert read("0,1\n1,1\n0,1\n", ["0", "1"]) == [("1", "1"), ("0", "1")]
    assert read("text\ntext\ngood\n", ["text"]) == [("text",), ("good",)]


@pytest.mark.parametrize("names", [["dose"], ["dose", "age"]])
def test_a_row_of_missing_cells_is_a_row(read, names):
    text = io.StringIO()
    csv.writer(text).writerows([names, *([value] * len(names) for value in (1.5, None, 4, None))])
    rows = read(text.getvalue(), names, dict.fromkeys(names, float), missing=-1)
    assert rows == [(value,) * len(names) for value in (1.5, -1, 4, -1)]


def test_a_quoted_empty_cell_makes_a_row(read):
    assert read('a,b\n"",""\n,\n\n1,2\n', ["a"]) == [("",), ("1",)]


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (",type,body\n0,text,Great\n1,text,Bad\n", ["text"]),
        (",type,body\n\n0,text,Great\n\n1,text,Bad\n", ["text"]),
        ("type,body\n0,text,Great\n", ["text"]),
        ("body\ngood\n\ntext\nbad\n", ["text"]),
        ("body\nCall, text, or write\n", ["text"]),
        ("question,answer\ntext,label\nyes,no\n", ["text", "label"]),
    ],
)
def test_a_row_is_not_taken_for_the_header(read, content, columns):
    with pytest.raises(FormatError, match="line 1: no column 'text'"):
        read(content, columns)


def test_a_title_as_wide_as_the_header_needs_the_option(read):
    content = "Prices, in euros, by me\n" + CLEAN
    with pytest.raises(FormatError, match=r"If the header is line 2, pass skip_lines=\[1\]"):
        read(content)
    assert read(content, skip_lines=[1]) == ROWS


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "\u015awietny film, gor\u0105co"),
        ("cp1252", "\u201cCAF\xc9\u201d g\xe2teau"),
        ("shift_jis", "\u30c6\u30b9\u30c8"),
    ],
)
def test_an_encoding_is_never_guessed(read, encoding, text):
    content = f"text;label\n{text};a\n"
    with pytest.raises(FormatError, match=r"line 2: .*encoding="):
        read(content.encode(encoding), ["text"])
    for saved_as in (encoding, "utf-8-sig", "utf-16"):  # a mark outranks the option
        assert read(content.encode(saved_as), ["text"], encoding=encoding) == [(text,)]


def test_utf16_without_a_mark_needs_its_byte_order(read):
    assert read(CLEAN.encode("utf-16-be"), encoding="utf-16-be") == ROWS
    with pytest.raises(FormatError, match=r"line 1: .*encoding="):
        read(CLEAN.encode("utf-16-be"), encoding="utf-16")


def test_characters_and_line_ends_may_straddle_blocks(read):
    rows = read("a\r\n" + "\u597d\r\n" * 70_000 + "x" * 70_000, ["a"])
    assert rows == [("\u597d",)] * 70_000 + [("x" * 70_000,)]
    with pytest.raises(FormatError, match="line 70002: "):
        read(("a\r\n" + "\u597d\r\n" * 70_000).encode() + b"\xff", ["a"])


def test_a_point_may_divide_thousands(read):
    for content, kind in (("n\tx\n12.000\ta\n999\tb\n", int), ("n\tx\n12.000\t0,5\n", float)):
        with pytest.raises(FormatError, match=r"could be 12\.000 or 12000"):
            read(content, ["n"], {"n": kind})
        assert read(content, ["n"], {"n": kind}, decimal=",")[0] == (12000,)


def test_finding_columns_takes_linear_work(tmp_path, monkeypatch):
    names, folded = [f"Col{i}" for i in range(200)], []
    monkeypatch.setattr(_columns, "fold", lambda name: folded.append(name) or name.lower())
    wanted = [name.lower() for name in names]
    (tmp_path / "a").write_text((json.dumps(dict.fromkeys(names, 1)) + "\n") * 50)
    rows = reader.table(tmp_path / "a", wanted, dict.fromkeys(names, int))
    assert list(rows()) == [(1,) * 200] * 50
    assert len(folded) < 10 * len(names)


def test_options_for_what_cannot_be_found_out(read):
    assert read("a b\n\u597d 2".encode("gbk"), ["a"], encoding="gbk", delimiter=" ") == [
        ("\u597d",)
    ]
    assert read("a\ne\u0301", ["a"], normalize=False) == [("e\u0301",)]


@pytest.mark.parametrize(
    "options",
    [
        {"columns": "text"},
        {"columns": []},
        {"columns": [-1]},
        {"columns": ["a"], "types": {"b": int}},
        {"columns": ["a"], "types": {"a": bool}},
        {"columns": ["a"], "types": [int]},
        {"columns": ["a"], "header": False},
        {"columns": ["a"], "delimiter": "::"},
        {"columns": ["a"], "encoding": "hex"},
        {"columns": ["a"], "decimal": ";"},
        {"columns": ["a"], "skip_lines": 2},
        {"columns": ["a"], "skip_lines": [0]},
    ],
)
def test_bad_arguments_fail_at_once(options):
    with pytest.raises(Error, match="table: "):
        reader.table(__file__, **options)


def test_limits_and_missing_things(read, monkeypatch):
    with pytest.raises(FileNotFoundError):
        reader.table("no such table", ["a"])
    assert read("a\n" + "x" * 200_000, ["a"]) == [("x" * 200_000,)]
    monkeypatch.setattr(_files, "MAX_LINE", 20)
    with pytest.raises(FormatError, match="line 2: longer than 20"):
        read(CLEAN.replace("007", "7" * 20))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"sampan\[tables\]"):
        read(ALIKE["parquet"])


@settings(max_examples=150)
@given(
    st.lists(st.tuples(*[st.text('a\xe9 ,;"\n|', max_size=6)] * 2), max_size=4),
    st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_is_read_back(read, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows([("x", "y"), *rows])
    assert read(text.getvalue(), ["x", "y"], quoted=True) == rows


@settings(max_examples=200)
@given(st.sampled_from(sorted(ALIKE)), st.integers(0, 2000), st.integers(0, 255))
def test_a_changed_byte_gives_rows_or_a_format_error(read, form, position, byte):
    content = ALIKE[form]
    data = bytearray(content.encode() if isinstance(content, str) else content)
    data[position % len(data)] = byte
    try:
        rows = read(bytes(data))
    except FormatError:
        rows = []
    assert all(len(row) == 3 for row in rows)


CELLS = ["", " ", "a", " \xe9 ", "e\u0301", "Total", "1"]
CELLS += ['"', '""', '" a "', '"a""\n,"', '"\n"', 'a"', '"\xa0a"', '"a\u3000"', '"\xe9"']
NUMBERS = ["", "1", "-2.50", "+3", "1e3", ".5", "5.", '"1,5"', "1.234", " 7"]
NUMBERS += ["NA", "-", "0x1", "0X1", "inf", "nan", "1e999", '"4"', '" 4"', '""', " ", "1_0", "-0"]


@settings(max_examples=400)
@given(
    st.lists(st.tuples(*map(st.sampled_from, (CELLS, NUMBERS, CELLS))), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from([None, int, float]),
    st.sampled_from([{}, {"missing": None}, {"quoted": True}, {"quoted": False, "missing": 0}]),
    st.sampled_from([1, 1000]),
)
def test_whole_columns_hold_what_single_rows_do(read, rows, delimiter, end, kind, options, block):
    lines = [("a", "n", "b"), ("x", "2", "y"), ("x", "2", "y"), *rows]
    content = end.join(map(delimiter.join, lines))
    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(FormatError):
        patch.setattr(_blocks, "BLOCK_BYTES", block)
        assert read(content, ["b", "n", "a"], kind and {"n": kind}, **options)[0][0] == "y"


@pytest.mark.parametrize(
    "form", ["clean", "utf-8-sig", "crlf", "title", "decimal commas", "parquet"]
)
def test_usual_files_need_no_work_for_each_row(tmp_path, monkeypatch, form):
    monkeypatch.delattr(Source, "rows")
    content = ALIKE[form]
    (tmp_path / "a").write_bytes(content.encode() if isinstance(content, str) else content)
    tables = reader.table(tmp_path / "a", COLUMNS, {"price": float}, batch_size=1)
    assert [table.to_pylist() for table in tables()] == [[record] for record in RECORDS]


def test_gaps_in_whole_columns(tmp_path):
    (tmp_path / "a").write_text("n,s\n1,\nNA,x\n")
    for missing, numbers in (None, [1, None]), (-1, [1, -1]):
        (table,) = reader.table(
            tmp_path / "a", ["n", "s"], {"n": int}, missing=missing, batch_size=9
        )()
        assert table.to_pydict() == {"n": numbers, "s": ["", "x"]}
    with pytest.raises(Error, match="a number that the columns' types can hold"):
        reader.table(tmp_path / "a", ["n"], {"n": int}, missing=0.5, batch_size=9)
    (tmp_path / "a").write_text(f"n\n{2**63}\n")
    with pytest.raises(FormatError, match="column 'n': a number does not fit"):
        list(reader.table(tmp_path / "a", ["n"], {"n": int}, batch_size=9)())


LINE = '007,"a fine, quiet film that says ""no"" to every clich\xe9 of its kind",1234.5\n'


def test_memory_does_not_grow_with_the_file(tmp_path):
    path = tmp_path / "long.csv"
    path.write_bytes((HEADER + LINE * 10_000).encode())
    tracemalloc.start()
    try:
        assert sum(1 for _ in reader.table(path, COLUMNS)()) == 10_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()


STREAM = """
import resource, sys, time
from sampan import reader
def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
size = int(sys.argv[2]) or None
rows = reader.table(sys.argv[1], ["id", "text", "price"], {"price": float}, batch_size=size)
count, early = 0, None
for item in rows():
    count += len(item) if size else 1
    if early is None and count >= 500_000:
        early = peak()
print(count, early, peak(), time.process_time())
"""


@pytest.mark.large
@pytest.mark.parametrize("batch_size", ["0", "4096"])
def test_a_gigabyte_streams_in_flat_memory(tmp_path, batch_size):
    path = tmp_path / "large.csv"
    block = (LINE * 1000).encode()
    blocks = 10**9 // len(block) + 1
    try:
        with path.open("wb") as stream:
            stream.write(HEADER.encode())
            stream.writelines([block] * blocks)
        # Linux starts a child's peak at its parent's size, so a small shell stands between them.
        command = ["sh", "-c", '"$@"; exit $?', "sh", sys.executable, "-c", STREAM]
        command += [path, batch_size]
        count, early, late, seconds = map(float, subprocess.check_output(command).split())
    finally:
        path.unlink()
    print(f"{count:,.0f} rows in {seconds:.0f} s of CPU; peak {early:.1f} MiB, then {late:.1f} MiB")
    assert count == 1000 * blocks
    assert late - early < 5


def test_no_byte_of_a_zip_s_index_gives_another_error(tmp_path):
    whole, refused = zipped(**{"\xe9.csv": "id\n1\n"}), 0
    for position in range(whole.index(b"PK\x01\x02"), len(whole)):
        (tmp_path / "a.zip").write_bytes(whole[:position] + b"\xf0" + whole[position + 1 :])
        try:
            assert list(reader.table(tmp_path / "a.zip", ["id"])()) == [("1",)]
        except FormatError:
            refused += 1
    assert refused > 20


@pytest.mark.parametrize("cell", ['x\n","' * 2000, "\n" * 200], ids=["characters", "lines"])
def test_a_row_of_many_cells_and_lines_has_a_limit(monkeypatch, cell):
    monkeypatch.setattr(_delimited, "MAX_LINE", 6400)
    cell = cell.replace("x", "x" * 100)
    with pytest.raises(FormatError, match=r"line 3: .* a row, 6,400 characters or 100 lines"):
        list(_delimited.rows(io.StringIO(f'1,2\n"{cell}",1\n'), "", 2, ",", True, False))


def test_a_wider_table_is_not_split_into_more_blocks(tmp_path, monkeypatch):
    """Each block costs some calls for each column."""
    monkeypatch.setattr(_blocks, "BLOCK_BYTES", 4096)
    split, widths = _blocks._split, []
    monkeypatch.setattr(_blocks, "_split", lambda *given: widths.append(given[2]) or split(*given))
    for width in 256, 1024:
        names = [f"c{n}" for n in range(width)]
        (tmp_path / "wide").write_text(",".join(names) + "\n" + ("1," * (width - 1) + "1\n") * 64)
        assert sum(map(len, reader.table(tmp_path / "wide", names, batch_size=100)())) == 64
    assert 0 < widths.count(1024) <= widths.count(256) + 1


def test_a_name_that_arrow_cannot_hold_is_refused(tmp_path):
    (path := tmp_path / "rows.jsonl").write_text('{"a\\ud800": 1}\n')
    with pytest.raises(FormatError, match=r"name 'a\\ud800' holds a lone surrogate"):
        list(reader.table(path, ["a\ud800"], batch_size=2)())
