"""An estimator of each kind, trained on a few rows."""

from sampan import tasks

ROW = {"age": 31.5, "city": "Hue", "likes": ["tea"], "note": "a fine boat"}
# What each of them can predict for.
INPUTS = {
    "TextClassifier": ["a fine boat", ""],
    "TableClassifier": [ROW, ROW | {"age": "7", "likes": "tea|jam"}],
    "TableRegressor": [ROW, dict.fromkeys(ROW)],
    "Tagger": ["Ann Lee visits Oslo"],
    "Recommender": [3, "new"],
}


def write_estimators(root):
    """Save them in a folder, named after their classes, and return the folder."""
    rows = range(40)
    texts = [f"a {('fine', 'poor')[n % 2]} boat" for n in rows]
    labels = [("good", "<b>bad</b>")[n % 2] for n in rows]
    table = {
        "age": [n + 0.5 for n in rows],
        "city": [("Hanoi", "Hue", "Oslo")[n % 3] for n in rows],
        "likes": [["tea", "jam", "saw"][: n % 4] for n in rows],
        "note": texts,
    }
    tokens, tags = ["Ann", "Lee", "visits", "Oslo"], ["B-PER", "I-PER", "O", "B-LOC"]
    items = [f"<b>{n * n % 13}</b>" for n in rows]
    for estimator in (
        tasks.TextClassifier(epochs=2).fit(texts, labels),
        tasks.TableClassifier(text=["note"], epochs=2).fit(table, labels),
        tasks.TableRegressor(text=["note"], epochs=2).fit(table, table["age"]),
        tasks.Tagger(epochs=20, validation=0).fit([tokens] * 4, [tags] * 4),
        tasks.Recommender(epochs=2).fit([n % 10 for n in rows], items),
    ):
        estimator.save(root / type(estimator).__name__)
    return root
