"""`sampan fit`, and `sampan predict` and `sampan embed` with files as their output."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sampan
from sampan import cli, tasks
from sampan.cli import _fit_table, _fit_texts, _tables, _texts
from sampan.tasks import _cells, _table_file
from tiny_encoders import Tiny

WORDS = {"fine": 5, "fair": 3, "dull": 1}
ROWS = [
    {
        "id": f"{i:04}",
        "review": f"this film number {i} is rather {word}",
        "stars": WORDS[word],
        "size": i % 11,
        "price": 1.5 * (i % 11) + WORDS[word],
        "genres": ["Drama", "Drama|War", "War|Crime"][i % 3],
        "noise": "ab"[i * i % 7 % 2],
    }
    for i, word in enumerate(list(WORDS) * 50)
]


def write_csv(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(rows[0]), *(row.values() for row in rows)])


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv("films.csv", ROWS)


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        assert cli.main(line.split()) == status, capsys.readouterr().err
        return capsys.readouterr()[bool(status)]

    return run


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("models"), pa.Table.from_pylist(ROWS).to_pandas()
    tasks.TextClassifier().fit(table["review"], table["stars"]).save(folder / "text")
    model = tasks.TableRegressor(validation=0).fit(table[["size", "genres"]], table["price"])
    model.save(folder / "table")
    return folder


def test_texts(run):
    printed = run("fit films.csv --label stars --text review --output m")
    assert re.search(r'Held-out accuracy: 100.0% \(always "\d": ', printed)
    assert "macro avg" in printed
    assert "no better" not in printed
    assert [line[0] for line in run("predict m films.csv").splitlines()] == list("531" * 50)
    assert tasks.load("m").classes_.tolist() == [1, 3, 5]


def test_a_model_that_learns_nothing_says_so(run):
    assert "no better than that baseline" in run("fit films.csv --label noise --text id --output m")


def test_a_table_with_gaps_among_its_labels(run):
    write_csv("films.csv", [*ROWS, ROWS[0] | {"price": "NA"}, ROWS[1] | {"price": ""}])
    printed = run("fit films.csv --label price --ignore stars --epochs 20 --output m")
    assert "no label: 2" in printed
    assert "Read as a text: review" in printed
    assert "Read as a list: genres" in printed
    found, baseline = map(float, re.search(r"RMSE: (\S+) .*: (\S+)\)", printed).groups())
    assert found < baseline / 4
    assert tasks.load("m").input_columns_["id"] == "category"


@pytest.mark.parametrize("inputs", ["--text review", "--column stars"])
@pytest.mark.parametrize("file", ["films.csv", "films.jsonl", "films.parquet"])
def test_lists_of_labels(run, file, inputs):
    rows = [row | {"genres": row["genres"].split("|")} for row in ROWS]
    Path("films.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pq.write_table(pa.Table.from_pylist(rows), "films.parquet")
    run(f"fit {file} --label genres {inputs} --epochs 10 --output m")
    found = [line.split("\t")[0].split("|") for line in run(f"predict m {file}").splitlines()]
    assert list(map(sorted, found)) == [sorted(row["genres"]) for row in rows]


def test_tags_and_recommendations(run):
    tagger = tasks.Tagger(epochs=30, validation=0)
    tagger.fit([["in", "Oslo"], ["in"]] * 4, [["O", "B-LOC"], ["O"]] * 4).save("tagger")
    tasks.Recommender(validation=0, epochs=1).fit([1, 1, 2], ["a", "b", "a"]).save("recommender")
    Path("a.csv").write_text("user,text\n2,in Oslo\n,\n7,in\n")
    span = {"start": 3, "end": 7, "label": "LOC", "text": "Oslo"}
    for model, field, expected in (
        ("tagger", "spans", [[span], None, []]),
        ("recommender --top 1", "items", [["b"], None, ["a"]]),
    ):
        run(f"predict {model} a.csv --output b.parquet --force")
        assert pq.read_table("b.parquet")[field].to_pylist() == expected
        assert len(run(f"predict {model} a.csv").splitlines()) == 3


def test_the_task_may_be_stated(run):
    for task, kind in ("", tasks.TableClassifier), ("--task regress", tasks.TableRegressor):
        run(f"fit films.csv --label stars --column genres {task} --epochs 1 --output m --force")
        assert type(tasks.load("m")) is kind


def test_an_encoder(run, tmp_path):
    folder = Tiny(tmp_path).folder
    run(f"fit films.csv --label stars --text review --encoder {folder} --epochs 1 --output m")
    assert sampan.pretrained.load("m").labels == ["1", "3", "5"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--label start", "no column 'start'; the columns are 'id', 'review'"),
        ("--label stars --text body", "no column 'body'"),
        ("--label stars --ignore body", "no column 'body'"),
        ("--label stars --text Stars", "are both 'Stars'"),
        ("--label stars --text id --ignore id", "both name 'id'"),
        ("--label stars --text id --column id --categorical id", "both name 'id'"),
        ("--label review", "150 different values in 150 rows"),
        ("--label noise --task regress", "line 2, column 'noise': 'a' is not a number"),
        ("--label price --class-weight balanced", "needs --task classify"),
        ("--label stars --encoder name", "name it with --text"),
        ("--label stars --output films.csv --force", "would overwrite the input"),
    ],
)
def test_a_failure_is_one_line(run, options, message):
    assert re.fullmatch(
        f"sampan fit: .*{message}.*\n", run(f"fit films.csv --output m {options}", 1)
    )
    assert [path.name for path in Path().iterdir()] == ["films.csv"]


def test_a_word_among_numbers_is_named(run):
    write_csv("films.csv", [*ROWS, ROWS[0] | {"size": "big"}])
    message = run("fit films.csv --label stars --output m", 1)
    assert re.search("line 152, column 'size': 'big' is not a number.*--categorical", message)


def test_many_words_among_numbers_are_named(run):
    write_csv("films.csv", [*ROWS, *[ROWS[0] | {"size": "big"}] * 20])
    message = run("fit films.csv --label stars --column size --output m", 1)
    assert re.fullmatch("sampan fit: .*'size'.*'big'.*--categorical\n", message)


def test_amounts_and_dates_give_the_result_of_plain_ones(run):
    rows = [(1000 + 7 * i, i % 12 + 1, i % 5 + 1, 2000 + 30 * i) for i in range(60)]
    results = []
    for forms, options in (
        (("{0}", "2024-{2:02}-{1:02}", "{3}"), ""),
        (("{0:,} kg", "{1}/{2}/2024", "${3:,}"), "--decimal . --date-order dmy"),
    ):
        cells = ([form.format(*row) for form in forms] for row in rows)
        write_csv("a.csv", [dict(zip("abc", row, strict=True)) for row in cells])
        line = "fit a.csv --label c --epochs 1 --output m --force"
        if options:
            assert "pass --decimal . or --decimal ," in run(line, 1)
            assert "pass --date-order" in run(f"{line} --decimal .", 1)
        run(f"{line} {options}")
        results.append(run("predict m a.csv"))
    assert results[0] == results[1] != run("predict m a.csv --date-order mdy")


@pytest.mark.parametrize("empty", [0, 2])
def test_rows_without_inputs_are_counted_aloud(models, capsys, empty):
    Path("a.csv").write_text("size,genres\n3,\n,War\n" + ",\n" * empty)
    assert cli.main(["predict", str(models / "table"), "a.csv"]) == 0
    out, err = capsys.readouterr()
    assert len(out.splitlines()) == 2 + empty
    assert "every input is empty in 2 of the rows" in err if empty else not err


def test_a_blank_line_in_one_column_is_a_row(run, models, tmp_path):
    tasks.TableRegressor(epochs=1).fit({"review": [1, 2]}, [1, 2]).save("table")
    Path("a.csv").write_text("# Films\n\nreview\n\n1\n \nskipped\n\n2\n\n")
    for model in "table", models / "text":
        line = f"predict {model} a.csv --keep review --skip-lines 7"
        assert [one.split("\t")[-1] for one in run(line).splitlines()] == ["", "1", "", "", "2"]
    run(f"embed {Tiny(tmp_path).folder} a.csv --text review --output a.npy")
    assert len(np.load("a.npy")) == 6
    Path("a.csv").write_text("review\n1\n\n2\n")
    model = tasks.load("table")
    assert model.predict("a.csv").tolist() == model.predict({"review": [1, None, 2]}).tolist()


@pytest.mark.parametrize(
    "line", ["fit films.csv --label stars", "predict {}/text films.csv", "embed x films.csv"]
)
def test_no_file_is_replaced_unasked(run, models, line):
    Path("old.parquet").write_text("precious")
    assert "pass --force" in run(f"{line.format(models)} --output old.parquet", 1)
    assert Path("old.parquet").read_text() == "precious"


def test_every_format_has_a_row_for_each_row(run, models, monkeypatch):
    monkeypatch.setattr(_texts, "ROWS_AT_ONCE", 1)
    Path("a.csv").write_text('label,review\n007,\n,\n=1+1,"fine\n\x1b[2J"\n-2,@dull\n')
    line = f"predict {models}/text a.csv --keep label --top 2"
    lines = [row.split("\t") for row in run(line).splitlines()]
    assert [row[:1] + row[4:] for row in lines] == [
        ["", "", "007"], ["", "", ""], ["5", "fine \\x1b[2J", "'=1+1"], ["1", "'@dull", "-2"],
    ]  # fmt: skip
    for suffix in "csv", "jsonl", "parquet":
        run(f"{line} --output b.{suffix}")
    records = list(map(json.loads, Path("b.jsonl").read_text().splitlines()))
    assert records == pq.read_table("b.parquet").to_pylist()
    assert [(one["label"], one["predicted_label"]) for one in records] == [
        ("007", None), (None, None), ("=1+1", 5), ("-2", 1),
    ]  # fmt: skip
    with open("b.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["label", "review", "predicted_label", "score", "label_2", "score_2"]
    assert [row[:3] for row in rows[2:]] == [
        ["'=1+1", "fine\n\\x1b[2J", "5"],
        ["-2", "'@dull", "1"],
    ]


def test_a_table_keeps_its_cells_as_written(run, models):
    Path("a.csv").write_text("Films\n\nSIZE;genres;x\n01,50;Drama;a\n;;\n\n3;new;c\n")
    run(f"predict {models}/table a.csv --keep size --keep x --output b.jsonl")
    records = list(map(json.loads, Path("b.jsonl").read_text().splitlines()))
    assert [(one["size"], one["x"]) for one in records] == [("01,50", "a"), ("", ""), ("3", "c")]
    table = {"size": [1.5, None, 3], "genres": ["Drama", None, "new"]}
    assert [one["value"] for one in records] == tasks.load(models / "table").predict(table).tolist()


def test_a_failed_prediction_leaves_no_file(run, models):
    write_csv("films.csv", [*ROWS, ROWS[0] | {"size": "big"}])
    assert "line 152, column 'size'" in run(f"predict {models}/table films.csv --output b.csv", 1)
    assert "must end in one of" in run(f"predict {models}/table films.csv --output b.xlsx", 1)
    assert [path.name for path in Path().iterdir()] == ["films.csv"]


def test_embed(run, tmp_path, monkeypatch):
    monkeypatch.setattr(_texts, "ROWS_AT_ONCE", 2)
    folder, texts = Tiny(tmp_path).folder, ["red boat", "", "river"]
    expected = sampan.pretrained.load(folder).embed(texts)
    Path("a.txt").write_text("\n".join(texts) + "\n\n")
    run(f"embed {folder} a.txt --output a.npy")
    np.testing.assert_array_equal(np.load("a.npy"), expected)
    write_csv("a.csv", [{"id": i, "text": text} for i, text in enumerate(texts)])
    run(f"embed {folder} a.csv --keep id --output a.parquet")
    assert pq.read_table("a.parquet").to_pydict() == {
        "id": list("012"),
        "embedding": expected.tolist(),
    }
    assert "needs a .parquet" in run(f"embed {folder} a.csv --keep id --output b.npy", 1)


def test_sets_of_classes_that_first_occur_late_in_a_file_are_kept(monkeypatch, capsys):
    monkeypatch.setattr(_fit_table, "_MOST_COUNTED", 3)
    monkeypatch.setattr(_table_file, "BATCH_CELLS", 1)
    write_csv("late.csv", ROWS + [row | {"genres": "Crime|Drama"} for row in ROWS])
    cli.main(["fit", "late.csv", "--label=genres", "--column=size", "--epochs=1", "--output=m"])
    assert "270 rows to learn from, 30 held out" in capsys.readouterr().out


def test_long_texts_are_predicted_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(_texts, "CHARACTERS_AT_ONCE", 1000)
    rows = iter([_texts.Row("x" * 400, [])] * 7)
    assert [len(_texts._block(rows)) for _ in range(4)] == [3, 3, 1, 0]


def test_too_many_columns_are_refused_before_their_cells_are_read(run, monkeypatch):
    monkeypatch.setattr(_cells, "MOST_COLUMNS", 3)
    monkeypatch.delattr(_tables, "rows")
    assert "6 columns to learn from" in run("fit films.csv --label stars --output m", 1)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_too_many_texts_are_refused_before_each_is_read(run, monkeypatch, name):
    rows = [{"text": row["review"], "label": row["stars"]} for row in ROWS[:30]]
    rows += [{"text": " \x1f\u3000", "label": 1}, {"text": "no label", "label": None}]
    write_csv("a.csv", rows)
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    line = f"fit {name} --text text --label label --epochs 1 --force --output m"
    monkeypatch.setattr(_fit_texts, "MAX_ROWS", 30)
    assert "no text or no label: 2" in run(line)
    monkeypatch.setattr(_fit_texts, "MAX_ROWS", 29)
    monkeypatch.delattr(_tables, "rows")
    assert "over 29 rows" in run(line, 1)
