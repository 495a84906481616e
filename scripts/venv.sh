#!/bin/bash
# Bring a virtual environment up to date with pyproject.toml.  usage: venv.sh PYTHON FOLDER KIND
#   minimal   what building and running Sampan needs
#   dev       with the extras and the development tools
#   lowest    with the extras and the tools of the tests, at Sampan's lowest allowed versions
set -euo pipefail
python=$1 folder=$2 kind=$3

stamp=$folder/installed-$kind.toml
if "$folder/bin/pip" --version &>/dev/null; then
  cmp --silent pyproject.toml "$stamp" && exit 0
else
  "$python" -c 'import sys; sys.version_info >= (3, 10) or sys.exit(
      "Sampan needs Python 3.10 or later. Name one, as in: make PYTHON=python3.12 demo")'
  "$python" -m venv --clear "$folder"
fi

install=("$folder/bin/pip" install --quiet)
requirements=("$folder/bin/python" scripts/requirements.py)
list=$folder/requirements.txt
"${install[@]}" 'pip>=25.1' 'tomli>=2,<3'
case $kind in
  minimal) "${requirements[@]}" >"$list"; groups=() ;;
  # KenLM takes minutes to compile, so it is left to make test-kenlm.
  dev) "${requirements[@]}" --extras | grep -v ^kenlm >"$list"; groups=(--group dev) ;;
  lowest) "${requirements[@]}" --extras --lowest >"$list"; groups=(--group test) ;;
esac
"${install[@]}" --requirement "$list" "${groups[@]}"

# The back end asks for CMake and Ninja if the system's are too old, as on Ubuntu 22.04.
"$folder/bin/python" -c 'from scikit_build_core.build import get_requires_for_build_wheel
for name in get_requires_for_build_wheel(): print(name)' |
  xargs --no-run-if-empty --delimiter='\n' "${install[@]}"
cp pyproject.toml "$stamp"
