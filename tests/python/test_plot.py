"""sampan.plot."""

import subprocess
import sys
from unittest import mock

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
