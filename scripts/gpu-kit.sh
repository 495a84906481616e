#!/bin/bash
# Fill a folder with the headers and wheels that gpu-build.sh needs on a machine with no network.
# usage: gpu-kit.sh PYTHON FOLDER VERSION...    where each VERSION is a Python's, such as 3.12
set -euo pipefail
python=$1 kit=$2
shift 2

mkdir -p "$kit"/{include,share/cmake,wheels}
cp -r /usr/include/{hwy,nlohmann} "$kit/include/"
cp -r /usr/share/cmake/nlohmann_json "$kit/share/cmake/"

"$python" scripts/requirements.py >"$kit/requirements.txt"
"$python" - >>"$kit/requirements.txt" <<'END'
import tomli

with open("pyproject.toml", "rb") as stream:
    settings = tomli.load(stream)
tools = [name for name in settings["dependency-groups"]["test"] if name.startswith("pytest")]
print(*tools, *settings["project"]["optional-dependencies"]["pretrained"], sep="\n")
END

machine=${KIT_MACHINE:-x86_64}
for version in "$@"; do
  # pip decides by its own Python what only Python 3.10 needs, so those are named here.
  "$python" -m pip download --quiet --only-binary=:all: --python-version "$version" \
    --platform "manylinux_2_28_$machine" --platform "manylinux2014_$machine" \
    --dest "$kit/wheels" --requirement "$kit/requirements.txt" \
    pip exceptiongroup tomli typing_extensions
done
du -sh "$kit"
