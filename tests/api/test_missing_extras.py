"""A feature whose extra is missing says so, and before it does any work."""

import sys

import pytest

from data_files import Cache
from sampan._base import extras
from sampan.dataset import flowers, mq2007, voc2012


def test_a_folder_with_the_name_of_a_package_is_not_taken_for_it(tmp_path, monkeypatch):
    (tmp_path / "exported_models").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match=r"exported_models is only a folder.*sampan\[onnx\]"):
        extras.require("exported_models", "onnx", "Model.export_onnx")


@pytest.mark.parametrize(
    ("data_set", "module", "extra"),
    [
        (flowers, "scipy.io", "datasets"),
        (mq2007, "rarfile", "datasets"),
        (voc2012, "PIL.Image", "images"),
    ],
)
def test_a_data_set_names_its_extra_before_it_downloads(
    tmp_path, monkeypatch, data_set, module, extra
):
    Cache(tmp_path, monkeypatch)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"sampan\[{extra}\]"):
        list(data_set.train()())
