"""The five estimators."""

from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from sampan import tasks
from servers import schema_of

ROW = {"age": 31, "city": "Hanoi", "likes": ["tea", "jam"], "note": "a fine boat"}
ROWS = [
    ROW,
    dict.fromkeys(ROW, None) | {"note": ""},
    {"age": "7.5", "city": "unseen", "likes": "tea|saw", "note": "\u6cb3", "other": 1},
    ROW | {"age": 2**70, "city": 3, "likes": [1, None]},
    ROW | {"age": 0.25, "city": True, "likes": []},
]
TEXTS = ["a fine boat", "", "\U0001f6f6 Ann Lee visits Oslo", "a poor boat " * 50]
INPUTS = {
    "TextClassifier": TEXTS,
    "TableClassifier": ROWS,
    "TableRegressor": ROWS,
    "Tagger": TEXTS,
    "Recommender": [0, "1", "a stranger", {"user": 2}],
}


@pytest.fixture(params=INPUTS)
def kind(request):
    return request.param


def test_the_outputs_are_the_library_s_and_as_documented(serve, estimators, kind):
    client, inputs = serve(estimators / kind), INPUTS[kind]
    operation = client.ask("/openapi.json").json["paths"]["/predict"]["post"]
    for more in [{}] if kind in ("Tagger", "TableRegressor") else [{}, {"top": 2}]:
        body = {"inputs": inputs, **more}
        expected = {"outputs": tasks.load(estimators / kind).predict_records(inputs, **more)}
        assert client.ask("/predict", body).json == expected
        jsonschema.validate(body, schema_of(operation["requestBody"]))
        jsonschema.validate(expected, schema_of(operation["responses"]["200"]))
    assert client.predict([]) == []


def test_a_row_s_keys_may_be_in_any_letter_case(serve, estimators, kind):
    client, first = serve(estimators / kind), INPUTS[kind][0]
    columns = tasks.load(estimators / kind).input_columns_
    row = first if isinstance(first, dict) else dict.fromkeys(columns, first)
    capitals = {name.upper(): cell for name, cell in row.items()}
    exact_wins = {name: {} for name in capitals} | row
    assert client.predict([capitals, exact_wins]) == client.predict([row, row])


def test_an_output_does_not_depend_on_the_other_clients(serve, estimators, kind):
    client, inputs = serve(estimators / kind), INPUTS[kind]
    alone = [client.predict([one]) for one in inputs]
    assert [[output] for output in client.predict(inputs)] == alone
    with ThreadPoolExecutor(8) as pool:
        responses = list(
            pool.map(lambda one: client.ask("/predict", {"inputs": [one]}), [*inputs, [[]]] * 4)
        )
    assert [one.json.get("outputs", one.status) for one in responses] == [*alone, 400] * 4


@pytest.mark.parametrize(
    ("kind", "bad", "cause"),
    [
        ("TextClassifier", 3, "text 1 is 3"),
        ("TextClassifier", {"review": "a"}, "input 1 has no column 'text'"),
        ("Tagger", ["Ann", "Lee"], "text 1 is ['Ann', 'Lee']"),
        ("Recommender", 1.5, "user 1 is 1.5"),
        ("TableClassifier", "a text", "input 1 is 'a text', but must be a row"),
        ("TableClassifier", {"age": 3}, "input 1 has no column 'city'"),
        ("TableRegressor", ROW | {"age": "old"}, "'old'"),
        ("TableRegressor", ROW | {"city": {"a": 1}}, "'city'"),
        ("TableRegressor", ROW | {"age": {}}, "inputs[1] has the object {} in the column 'age'"),
        ("TableRegressor", {"AGE": {}}, "inputs[1] has the object {} in the column 'age'"),
        (
            "TextClassifier",
            {"Text": "a", "TEXT": "b"},
            "no column 'text', but only ['Text', 'TEXT']",
        ),
    ],
)
def test_a_bad_input_is_named(serve, estimators, kind, bad, cause):
    response = serve(estimators / kind).ask("/predict", {"inputs": [INPUTS[kind][0], bad]})
    assert (response.status, cause in response.json["error"]) == (400, True), response.text
    assert response.json["error_type"] == "Validation"
