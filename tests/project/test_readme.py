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
