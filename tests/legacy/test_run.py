import os
import signal
import subprocess

import pytest

from legacy.classic_runs import COMMAND, run, write
from sampan import cli
from sampan.legacy._python2 import guess, translation

SIGNS = {
    2: [
        "print 'a'",
        "print(1 + 5) / 2",
        "import sys; print >> sys.stderr, 'a'",
        "print",
        "print('a'),",
        "for i in xrange(3): pass",
        "counts.iteritems()",
        "from itertools import izip",
        "import cPickle",
        "from __future__ import print_function\nprint(1, end='')",
        "import sampan as paddle\nunicode(1)",
        "#!/usr/bin/env python2\nimport enum",
        "words.sort(cmp=f)",
        "x = 0755",
    ],
    3: [
        "f'{1}'",
        "def f(x: int): pass",
        "def f(*, x): pass",
        "first, *rest = items",
        "print(1, end='')",
        "print(*items)",
        "super().f()",
        "import pathlib",
        "from urllib import request",
        "import sampan",
        "open('a', encoding='utf-8')",
        "os.makedirs('a', exist_ok=True)",
        "#!/usr/bin/python3\nxrange",
        "from __future__ import annotations",
        "word = '中'",
    ],
    None: [
        "half = n / 2",
        "import paddle.v2 as paddle\nprint('cost', 1)",
        "from functools import reduce\nreduce(f, [])",
        "for file in files: print(file)",
        "# coding: utf-8\nword = '中'",
        "\ufeffword = '中'",
        "io.open('a', encoding='utf-8')",
    ],
}


@pytest.mark.parametrize("version", SIGNS)
def test_signs_of_each_python(version):
    assert [text for text in SIGNS[version] if guess.version(text.encode()) != version] == []


def test_a_script_without_signs_is_judged_by_its_imports(tmp_path):
    write(tmp_path, {"old.py": "print 1", "new/model.py": "f'{1}'"})
    for text, version in {
        "print(7 / 2)": 2,
        "print('half', 7 / 2)": 3,
        "import paddle.v2\nprint('half', 7 / 2)": 2,
        "import old\nprint('half', 7 / 2)": 2,
        "import old, paddle\nfrom new import model": 3,
    }.items():
        assert guess.script_version(text.encode(), str(tmp_path)) == version, text


def test_a_shell_script_finds_python_and_paddle(tmp_path):
    write(
        tmp_path,
        {
            "all steps.sh": """
                #!/bin/env bash
                set -e
                echo "$1"
                python -u tools/half.py 9 "a b" -c
                python2 -c 'import sys; print(7 / 2, sys.argv)' --flag
                echo 'print 9 / 2' | python2.7
                python -m tools.half 5
                tools/half.py 3
                paddle version | head -n 1 | cut -d ' ' -f 1
                yes | head -n 1
                exit 7
                """,
            "tools/__init__.py": "",
            "tools/half.py": """
                #!/usr/bin/env python
                import sys
                print(int(sys.argv[1]) / 2)
                print(sys.argv[2:])
                """,
        },
    )
    (tmp_path / "tools/half.py").chmod(0o755)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    done = run(tmp_path, "all steps.sh", "$HOME; `x`", status=7)
    assert done.stdout.lower().splitlines() == [
        *["$home; `x`", "4", "['a b', '-c']", "(3, ['-c', '--flag'])", "4"],
        *["2", "[]", "1", "[]", "sampan", "y"],
    ]
    assert not done.stderr
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_each_file_is_run_as_its_own_python_and_installed_ones_as_they_are(tmp_path):
    half = "HALF = 7 / 2"
    write(
        tmp_path,
        {
            "job/main.py": """
                from paddle.trainer.config_parser import parse_config
                parse_config("job/net.conf", "")
                import plain, old, lib, target
                print(f"{7 / 2} {plain.HALF} {old.HALF} {lib.HALF} {target.HALF}")
                """,
            "job/net.conf": """
                from paddle.trainer_config_helpers import *
                settings(batch_size=7 / 2)
                outputs(data_layer("x", 7 / 2))
                """,
            "job/plain.py": half,
            "job/old.py": "import lib, target\nfrom inner import HALF\nxrange",
            "job/inner.py": half,
            "job/first.py": "import lib, target, plain\nprint lib.HALF, target.HALF, plain.HALF",
            "env/site-packages/lib.py": half,
            "vendor/target/__init__.py": half,
            "vendor/target-1.dist-info/RECORD": "target/__init__.py,,",
        },
    )
    folders = [tmp_path / "env/site-packages", tmp_path / "vendor", os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, folders)))}
    assert run(tmp_path, "job/main.py", env=environment).stdout == "3.5 3.5 3 3.5 3.5\n"
    assert run(tmp_path, "job/first.py", env=environment).stdout == "3.5 3.5 3\n"


def test_the_python_option_overrides_the_guess(tmp_path):
    write(tmp_path, {"job.sh": "python -c 'print(7 / 2)'"})
    assert run(tmp_path, "--python", "3", "job.sh").stdout == "3.5\n"
    assert run(tmp_path, "--python=2", "-", input="print('half', 7 / 2)").stdout == "('half', 3)\n"


def test_a_traceback_shows_the_users_own_lines(tmp_path):
    write(
        tmp_path,
        {
            "main.py": "import model\nprint model.size((1, 0))",
            "model.py": '''
                NOTE = """two\\t
                lines"""
                def size((a,
                          b)):
                    print "dividing", \\
                        `a`
                    print a / b
                ''',
        },
    )
    assert run(tmp_path, "main.py", status=1).stderr.splitlines()[:-1] == [
        "Traceback (most recent call last):",
        '  File "main.py", line 2, in <module>',
        "    print model.size((1, 0))",
        f'  File "{tmp_path / "model.py"}", line 7, in size',
        "    print a / b",
    ]


@pytest.mark.parametrize(
    ("source", "line", "message"),
    [
        (b"print 1\nif x\n  pass", 2, "invalid syntax"),
        (b"print 1\nasync 1\n", 2, "invalid syntax"),
        (b"print 1\nasync '\\\n'\n", 2, "invalid syntax"),
        (b"print 1\nx = '\\xZZ'", 2, "invalid string"),
        (b"if x:\n    print 1\n  print 2", 3, "unindent"),
        (b"print (1,\n", 2, "EOF"),
        pytest.param(b"print a" + b".b()" * 1000, 1, "too long", id="calls"),
        pytest.param(b"if a: 0\n" + b"elif a: 0\n" * 6000, 1, "too long", id="branches"),
        (b"# coding: klingon\nprint 1", 1, "unknown encoding"),
        ("print 1".encode("utf-16"), 1, "UTF-16"),
    ],
)
def test_a_mistake_in_the_source_is_placed(source, line, message):
    with pytest.raises(SyntaxError, match=message) as caught:
        translation.compile_text(*translation.read_source(source, "job.py"), "job.py")
    assert (caught.value.filename, caught.value.lineno) == ("job.py", line)


@pytest.mark.parametrize(
    ("head", "link"), [("x = 1", " + 1"), ("x = ''", ".strip()"), ("if 0: 0", "\nelif 0: 0")]
)
def test_a_chain_of_a_hundred_is_translated(head, link):
    assert translation.compile_text(head + link * 100, "utf-8", "job.py").co_filename == "job.py"


def test_the_classic_import_paths(tmp_path):
    program = """
        import gzip, logging, sampan
        import paddle
        assert paddle.__version__ and paddle.__git_commit__
        import paddle.v2.dataset.conll05 as conll05, paddle.v2.reader.decorator
        import paddle.trainer.config_parser, paddle.trainer_config_helpers.layers
        from paddle.v2.attr import ParamAttr
        from paddle.v2.config_base import Layer
        from paddle.v2.layer import parse_network
        from paddle.trainer.PyDataProvider2 import *
        assert paddle.trainer is not paddle.v2.trainer and cPickle.loads("S'a'\\n.") == "a"
        from paddle import v2 as paddle
        assert paddle.layer is sampan.layer and conll05.test is sampan.dataset.conll05.test
        import imp; imp.load_source("french", "french.py")
        words = paddle.dataset.wmt14.get_dict(3)[0]
        assert words["\\xc3\\xa9"] == words.get("\\xc3\\xa9") == 2 and "e" not in words

        x = paddle.layer.data("x", paddle.data_type.dense_vector(7 / 2))
        y = paddle.layer.fc(x, 2, param_attr=ParamAttr(name="w"))
        parameters = paddle.parameters.create(y)
        for opener in (open, gzip.open):
            with opener("model", "w") as f:
                parameters.to_tar(f)
            loaded = paddle.parameters.Parameters.from_tar(opener("model", "r"))
            assert (loaded["w"] == parameters["w"]).all() and isinstance(y, Layer)
        open("words", "w").write("\\xe4\\xb8\\xad\\n")
        assert list(paddle.reader.creator.text_file("words")()) == ["\\xe4\\xb8\\xad"]
        logging.getLogger("paddle").info("shape %s", loaded["w"].shape)
        """
    french = "import sampan.dataset.wmt14 as wmt14; wmt14.get_dict = lambda size: ({'é': 2}, {})"
    write(tmp_path, {"main.py": program, "french.py": french})
    logged = run(tmp_path, "main.py").stderr
    assert logged.startswith("[INFO ")
    assert logged.endswith(" main.py:27] shape (3, 2)\n")


def test_a_signal_reaches_the_program():
    waiting = "print 'ready'; raw_input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "-u", "-c", waiting], **pipes) as process:
        assert process.stdout.readline() == b"ready\n"
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian.py"], "trian.py is neither a file nor a command"),
        (["--python", "2.6", "a.py"], "must be 2 or 3"),
        (["--python"], "must be 2 or 3"),
        (["windows.sh"], "CRLF"),
        (["strange"], "needs /bin/no-such-shell"),
    ],
)
def test_a_program_that_cannot_start(arguments, message, tmp_path, monkeypatch, capsys):
    write(tmp_path, {"windows.sh": b"set -e\r\n", "strange": "#!/bin/no-such-shell\n"})
    monkeypatch.chdir(tmp_path)
    assert cli.main(["run", *arguments]) == 1
    assert message in capsys.readouterr().err


def test_libraries_write_byte_strings_in_any_locale(tmp_path):
    program = """
        # coding: utf-8
        import argparse
        argparse.ArgumentParser(description="说明").print_help()
        raise ValueError, "坏了"
    """
    write(tmp_path, {"a.py": program})
    done = run(tmp_path, "a.py", status=1, env={**os.environ, "PYTHONIOENCODING": "utf-8:strict"})
    assert "说明" in done.stdout
    assert "ValueError: 坏了" in done.stderr


def test_a_fatal_message_stops_a_v2_program(tmp_path):
    program = "import logging, paddle.v2; logging.getLogger('paddle').fatal('no %s', 'model')"
    assert "no model" in run(tmp_path, "-c", program, status=1).stderr


def test_cpu_overrules_a_program_and_its_children(tmp_path):
    program = "import paddle.v2 as paddle; paddle.init(use_gpu=True, gpu_id=99); print 7 / 2"
    write(tmp_path, {"a.py": program, "a.sh": "python a.py\n"})
    assert "use_gpu is true" in run(tmp_path, "a.sh", status=1).stderr
    assert run(tmp_path, "--cpu", "--python", "2", "a.sh").stdout == "3\n"


def test_a_program_can_ask_whether_there_is_a_gpu_module(tmp_path):
    program = "from py_paddle import swig_paddle; print swig_paddle.isGpuVersion()"
    environment = {**os.environ, "_SAMPAN_GPU_MODULE": str(tmp_path / "module.so")}
    assert run(tmp_path, "-c", program, env=environment).stdout == "False\n"
    (tmp_path / "module.so").touch()
    assert run(tmp_path, "-c", program, env=environment).stdout == "True\n"


def test_np_load_runs_code_only_if_allowed(tmp_path):
    program = """
        import cPickle, os
        import numpy as np
        from paddle.utils.image_util import load_meta

        class Call(object):
            def __reduce__(self):
                return os.mkdir, ("made",)

        def files(value):
            cPickle.dump(value, open("a.pickle", "w"))
            np.save("a.npy", np.array([value]))
            np.savez("a.npz", a=np.array([value]))
            return [
                lambda *a, **k: np.load("a.pickle", *a, **k),
                lambda *a, **k: np.load(open("a.npy"), *a, **k)[0],
                lambda *a, **k: np.load("a.npz", *a, **k)["a"][0],
            ]

        def outcome(load, *arguments, **options):
            try:
                value = load(*arguments, **options)
            except ValueError:
                value = "refused"
            if os.path.exists("made"):
                os.rmdir("made")
                return "ran"
            return value

        for value in {"a": 1}, Call():
            for load in files(value):
                print outcome(load), outcome(load, None, False), outcome(load, allow_pickle=True)
        print outcome(load_meta, "a.pickle", 1, 1)
        """
    write(tmp_path, {"job.py": program})
    assert run(tmp_path, "job.py").stdout.splitlines() == [
        *["{'a': 1} refused {'a': 1}"] * 3,
        *["refused refused ran"] * 3,
        "refused",
    ]


def test_options_of_the_interpreter_count(tmp_path):
    program = "import warnings; assert 0; warnings.warn('old')"
    assert "AssertionError" in run(tmp_path, "python", "-c", program, status=1).stderr
    assert "UserWarning" in run(tmp_path, "python", "-O", "-Werror", "-c", program, status=1).stderr
