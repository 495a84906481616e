#!/bin/bash
# Bring .venv up to date with pyproject.toml.  usage: venv.sh PYTHON
set -euo pipefail

stamp=.venv/installed-pyproject.toml
if .venv/bin/pip --version &>/dev/null; then
  cmp --silent pyproject.toml $stamp && exit 0
else
  "$1" -c 'import sys; sys.version_info >= (3, 10) or sys.exit(
      "Sampan needs Python 3.10 or later. Name one, as in: make PYTHON=python3.12 demo")'
  "$1" -m venv --clear .venv
fi

.venv/bin/pip install --quiet 'pip>=25.1' 'tomli>=2,<3'
.venv/bin/python - >.venv/requirements.txt <<'END'
import tomli

with open("pyproject.toml", "rb") as stream:
    settings = tomli.load(stream)
print(*settings["build-system"]["requires"], *settings["project"]["dependencies"], sep="\n")
END
.venv/bin/pip install --quiet --requirement .venv/requirements.txt --group dev
cp pyproject.toml $stamp
