"""Runs programs as a user of `sampan run` would."""

import subprocess
import sys
import textwrap

COMMAND = [sys.executable, "-m", "sampan", "run"]


def write(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            text if isinstance(text, bytes) else textwrap.dedent(text).lstrip().encode()
        )


def run(folder, *arguments, status=0, **options):
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=folder,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        timeout=600,
        check=False,
        **options,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done
