import re

from paddle.fluid import layers

from fluid.recorded import HERE


def test_the_manual_lists_the_layers_that_there_are():
    page = (HERE.parents[1] / "docs" / "fluid.md").read_text(encoding="utf-8")
    table = page.split("\n### Layers\n")[1].split("\n## ")[0]
    assert sorted(re.findall(r"`(\w+)`", table)) == sorted(layers.__all__)
