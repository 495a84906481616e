"""sampan.plot."""

import subprocess
import sys
from unittest import mock

import matplotlib
import pytest

from sampan.plot import Ploter


@pytest.fixture
def ploter(monkeypatch):
    monkeypatch.delenv("DISABLE_PLOT", raising=False)
    ploter = Ploter("training cost", "test cost")
    ploter.append("training cost", 0, 2.0)
    ploter.append("training cost", 1, 1.0)
    return ploter


def test_only_curves_with_points_are_drawn(ploter, tmp_path):
    path = tmp_path / "cost.svg"
    ploter.plot(path)
    assert "training cost" in path.read_text()
    assert "test cost" not in path.read_text()
    ploter.reset()
    ploter.plot(path)
    assert "training cost" not in path.read_text()
    with pytest.raises(AssertionError, match="no curve is called 'cost'"):
        ploter.append("cost", 0, 0)


@pytest.mark.parametrize("title", ["cost_$_per_$", r"$\alpha$ \$5", "_hidden"])
def test_a_title_is_shown_as_it_is(ploter, title, tmp_path):
    ploter = Ploter(title)
    ploter.append(title, 0, 1)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ploter.plot(tmp_path / "a.svg")
    assert f">{title}</text>" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize("name", ["cost.png", "cost"])
def test_a_file_that_was_there_is_kept(ploter, tmp_path, name):
    (tmp_path / "cost.png").write_text("precious")
    for step in (2, 3):
        ploter.append("test cost", step, step)
        ploter.plot(tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cost.1.png", "cost.png"]
    assert (tmp_path / "cost.1.png").read_text() == "precious"
    assert (tmp_path / "cost.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("name", "message"), [("a.svg", "write-protected"), ("a.csv", "must end")])
def test_a_plot_that_fails_changes_nothing(ploter, tmp_path, name, message):
    (path := tmp_path / name).write_text("precious")
    path.chmod(0o444)
    with pytest.raises((OSError, ValueError), match=message):
        ploter.plot(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


def test_a_notebook_cells_output_is_replaced(ploter, monkeypatch):
    ipython = mock.Mock()
    monkeypatch.setitem(sys.modules, "IPython.display", ipython.display)
    ipython.version_info = (9, 0)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "IPython", ipython)
        ploter.plot()
    assert [call[0] for call in ipython.display.mock_calls] == ["clear_output", "Image", "display"]
    assert ipython.display.Image.call_args[0][0].startswith(b"\x89PNG")
    with pytest.warns(UserWarning, match="only in a notebook"):
        ploter.plot()


def test_nothing_optional_is_imported_until_it_is_used(tmp_path, monkeypatch):
    monkeypatch.setenv("DISABLE_PLOT", "True")
    program = (
        "import sys; from sampan import dataset, image, plot, reader, text;"
        "plot.Ploter('a').plot(sys.argv[1]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program, tmp_path / "a.png"], text=True)
    assert not {"matplotlib", "PIL", "pooch", "pyarrow", "rarfile", "scipy"} & set(loaded.split())
    assert not list(tmp_path.iterdir())
