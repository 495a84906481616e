"""`tasks.Report`, beside scikit-learn's `classification_report`."""

import pickle

import numpy as np
import pytest
from sklearn.metrics import classification_report, confusion_matrix
from sklearn.preprocessing import MultiLabelBinarizer

from sampan.tasks import Report


def assert_equal(report, *labels, **options):
    expected = classification_report(*labels, zero_division=0, output_dict=True, **options)
    assert list(report) == list(expected)
    for name, figures in expected.items():
        assert report[name] == pytest.approx(figures, abs=1e-12), name


@pytest.mark.parametrize("names", [[-1, 2, 10, 33], ["a", "B", "a very long name of a class", "é"]])
@pytest.mark.parametrize("count", [1, 5, 300])
def test_classes(names, count):
    random = np.random.default_rng(count)
    truth, guess = (random.choice(some, count).tolist() for some in (names[:3], names[1:]))
    report = pickle.loads(pickle.dumps(Report.of_classes(truth, guess)))
    assert_equal(report, truth, guess)
    matrix = [[report.confusion[a, b] for b in report.labels] for a in report.labels]
    if count > 1:  # with no right answer at all, scikit-learn prints its counts as reals
        assert matrix == confusion_matrix(truth, guess).tolist()
    if count > 5:
        assert str(report) == classification_report(truth, guess, zero_division=0)
        assert report.format(4) == classification_report(truth, guess, zero_division=0, digits=4)


def test_sets_of_labels():
    truth, guess = np.random.default_rng(0).random((2, 50, 3)) < 0.4
    sets = MultiLabelBinarizer().fit([["x", "y", "z"]])
    report = Report.of_label_sets(sets.inverse_transform(truth), sets.inverse_transform(guess))
    assert_equal(report, truth, guess, target_names=sets.classes_)


def test_a_span_is_right_only_with_both_ends_and_its_type():
    truth = [[(0, 2, "NP"), (2, 3, "VP"), (3, 5, "NP")], [], [(0, 1, "PP")]]
    guess = [[(0, 2, "NP"), (2, 3, "NP"), (3, 4, "NP")], [(0, 1, "PP")], []]
    report = Report.of_spans(truth, guess)
    assert list(report) == ["NP", "PP", "VP", "micro avg", "macro avg", "weighted avg"]
    assert list(report["NP"].values()) == pytest.approx([1 / 3, 1 / 2, 0.4, 2])
    assert list(report["micro avg"].values()) == pytest.approx([0.25, 0.25, 0.25, 4])
    assert (report.confusion["VP", "NP"], report.confusion[None, "PP"]) == (1, 1)
    assert Report.of_spans([[]], [[]])["micro avg"]["f1-score"] == 0


def test_labels_stay_text_in_a_notebook_and_a_terminal():
    report = Report.of_classes(["<b>x", "\x1b[2J"] * 3, ["<b>x"] * 6)
    assert "<b>" not in report._repr_html_()
    assert report._repr_html_().count("&lt;b&gt;x") == 3  # the figures, a row and a column
    assert "\x1b" not in str(report) + report._repr_html_()


def test_the_matrix_of_many_classes_is_bounded():
    markup = Report.of_classes(range(3000), range(3000))._repr_html_()
    assert "commonest 40 of 3,000" in markup
    assert markup.count("rgba") == 40 * 40


def test_going_through_a_report_builds_its_rows_once(monkeypatch):
    report, built = Report.of_classes(range(50), range(50)), []
    rows = report.to_dict()
    monkeypatch.setattr(report, "to_dict", lambda: built.append(1) or rows)
    assert (dict(report), len(built)) == (rows, 1)
