"""The page, in Chromium."""

import json
import shlex
import shutil

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys

import sampan as paddle
from sampan import pretrained, tasks
from sampan._server.access import Access
from sampan._server.bare_model import BareModel
from servers import wait_until
from small_models import recurrent_classifier

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=\"document.title='run'\"></script> it's & $(rice)"


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, client, ready="#form"):
        self.driver.get(client.url)
        wait_until(lambda: self.shows(ready))

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def shows(self, selector):
        return self.all(selector)[0].is_displayed()

    def texts(self, selector):
        return [element.get_property("textContent") for element in self.all(selector)]

    def run(self, *values):
        """Fill in the form and send it. The driver cannot type all characters, so they are set."""
        for control, value in zip(self.all("#fields :is(input, textarea)"), values, strict=True):
            self.driver.execute_script("arguments[0].value = arguments[1]", control, value)
        self.all("#run")[0].click()
        wait_until(self.all("#run")[0].is_enabled)

    def rows(self):
        return list(zip(self.texts("#result th"), self.texts("#result .score"), strict=True))

    def fits(self):
        return self.driver.execute_script(
            "return document.documentElement.scrollWidth <= document.documentElement.clientWidth"
        )


@pytest.fixture(scope="module")
def driver():
    if (program := shutil.which("chromedriver")) is None:
        pytest.skip("needs Chromium and its driver: make test-browser")
    options = webdriver.ChromeOptions()
    options.add_argument("--headless")
    options.add_argument("--no-sandbox")  # which root cannot have
    options.add_argument("--disable-dev-shm-usage")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.add_experimental_option(
        "mobileEmulation", {"deviceMetrics": {"width": 360, "height": 700}}
    )
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(program)) as driver:
        yield driver


@pytest.fixture
def page(driver, serve):
    yield Page(driver)
    assert driver.title != "run"
    assert not driver.find_elements("css selector", "main :is(img, b, script)")
    assert Page(driver).fits()
    assert [entry for entry in driver.get_log("browser") if entry["source"] != "network"] == []
    driver.get("about:blank")


def test_a_classifier_shows_its_classes(page, serve, encoders):
    client = serve(encoders / "classifier", name=MARKUP * 3)
    page.open(client)
    page.driver.switch_to.active_element.send_keys(MARKUP, Keys.CONTROL, Keys.ENTER)
    wait_until(lambda: page.shows("#answer"))
    (expected,) = client.predict([MARKUP], top=10)
    assert page.texts("h1, h2") == [MARKUP * 3, expected["label"]]
    assert page.rows() == [(one["label"], f"{one['score']:.3f}") for one in expected["top"]]
    *_, url, _, body = shlex.split(page.texts("#request")[0])
    assert (url, json.loads(body)) == (f"{client.url}/predict", {"inputs": [MARKUP], "top": 10})


def test_spans_are_marked_at_their_characters(page, serve, encoders):
    client, text = serve(encoders / "tagger"), f"🛶🛶 the good boat {MARKUP} on the 河 river"
    page.open(client)
    page.run(text)
    spans = client.predict([text])[0]["spans"]
    assert len(spans) > 2
    assert page.texts("mark") == [text[one["start"] : one["end"]] + one["label"] for one in spans]
    page.driver.execute_script("document.querySelectorAll('mark small').forEach(x => x.remove())")
    assert page.texts(".tagged") == [text]


def test_a_task_takes_a_text(page, serve, estimators):
    page.open(serve(estimators / "TextClassifier"))
    page.run("a poor boat")
    assert page.texts("h2") == ["<b>bad</b>"]
    page.open(serve(estimators / "Tagger"))
    page.run("Ann Lee visits Oslo")
    assert page.texts("mark") == ["Ann LeePER", "OsloLOC"]


def test_a_table_has_a_field_for_each_column(page, serve, estimators):
    row = {"age": 31.5, "city": None, "likes": ["tea", "jam"], "note": MARKUP}
    typed = " 31.5", "", "tea\n\njam ", MARKUP
    page.open(serve(estimators / "TableClassifier"))
    page.run(*typed)
    room = "return innerHeight - document.querySelector('#answer').getBoundingClientRect().bottom"
    assert page.driver.execute_script(room) > -1  # it was scrolled to
    (expected,) = tasks.load(estimators / "TableClassifier").predict_records([row], top=2)
    assert page.rows() == [(one["label"], f"{one['score']:.3f}") for one in expected["top"]]
    page.open(serve(estimators / "TableRegressor"))
    page.run(*typed)
    (value,) = tasks.load(estimators / "TableRegressor").predict([row])
    assert float(page.texts("h2")[0]) == pytest.approx(value, rel=1e-5)
    page.run("old", *typed[1:])
    assert "'old'" in page.texts("#error")[0]


def test_a_recommender_lists_items(page, serve, estimators):
    page.open(serve(estimators / "Recommender"))
    page.run("3")
    assert [page.texts("li")] == tasks.load(estimators / "Recommender").recommend([3])


def test_an_embedder_compares_texts(page, serve, encoders):
    texts = ["the boat", MARKUP, "the red boat", "x" * 300]
    page.open(serve(encoders / "embedder"))
    page.run(texts[0], "")
    assert page.texts("#result p") == ["A vector of 24 numbers"]
    page.run(texts[0], "\n\n".join(texts[1:]))
    first, *others = pretrained.load(encoders / "embedder").embed(texts)
    scores = np.array(others) @ first
    assert page.rows() == [(texts[1 + i], f"{scores[i]:.3f}") for i in np.argsort(-scores)]


def test_a_reranker_orders_passages(page, serve, encoders):
    client, texts = serve(encoders / "reranker"), ["rice", MARKUP, "the slow boat"]
    page.open(client)
    page.run("boat", "\n".join(texts))
    ranks = client.ask("/rerank", {"query": "boat", "texts": texts}).json
    assert page.rows() == [(texts[one["index"]], f"{one['score']:.3f}") for one in ranks]


def test_a_bare_model_takes_json_and_errors_are_shown(page, serve):
    model = paddle.Model(*recurrent_classifier())
    page.open(serve(BareModel(model)))
    page.run("[1, 2, 3]")
    shown = json.loads(page.texts("#result")[0])
    np.testing.assert_allclose(shown, model.predict([([1, 2, 3],)])[0], rtol=1e-5)
    for value, cause in [("1, 2", "words is not JSON"), ('["<b>x</b>"]', "<b>x</b>")]:
        page.run(value)
        assert cause in page.texts("#error")[0]
        assert (page.shows("#error"), page.shows("#answer")) == (True, False)
    page.run("[]")
    assert (page.shows("#error"), page.shows("#answer")) == (False, True)


def test_the_page_asks_for_the_key(page, serve, encoders):
    page.open(serve(encoders / "classifier", Access("s3cret"), name="private"), ready="#login")
    (key,) = page.all("#key")
    key.send_keys("wrong", Keys.ENTER)
    wait_until(lambda: page.shows("#error"))
    assert "private" not in page.driver.page_source
    key.clear()
    key.send_keys("s3cret", Keys.ENTER)
    wait_until(lambda: page.shows("#form"))
    page.run("rice")
    assert len(page.rows()) == 3
    assert "s3cret" not in page.texts("#request")[0]


def test_a_page_of_another_origin_cannot_use_the_model(page, serve, shouter):
    client, other = serve(shouter), serve(shouter)
    page.driver.get(f"{other.url}/health")
    page.driver.execute_script(
        "return fetch(arguments[0], {method: 'POST', mode: 'no-cors', body: arguments[1]})",
        f"{client.url}/predict",
        json.dumps({"inputs": ["a"]}),
    )
    assert (client.metric("sampan_requests_total", status="403"), shouter.batches) == (1, [])
    page.driver.get("about:blank")
