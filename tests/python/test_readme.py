import re
from pathlib import Path

import sampan as paddle

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"


def test_the_program_prints_what_its_comment_says(capsys):
    (program,) = re.findall(r"```python\n(.*?)```", README.read_text(), re.DOTALL)
    paddle.init(seed=1)
    with paddle.scope():
        exec(program, {})
    assert capsys.readouterr().out.strip() == program.rsplit("# ", 1)[1].strip()


def test_the_program_of_the_api_manual_saves_its_parameters(monkeypatch, tmp_path):
    page = (ROOT / "docs" / "python-api.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    with open("model.tar", "rb") as file:
        assert paddle.parameters.Parameters.from_tar(file).names() == names["parameters"].names()
