#!/bin/bash
# Install each file of dist/ outside the checkout, and run it; then the wheel with each extra alone.
# The sdist is compiled afresh, and the Debian package is unpacked rather than installed, so that the
# system stays as it is.
set -euo pipefail

checkout=$PWD
extras=$(.venv/bin/python scripts/requirements.py --extra-names)
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

for package in "$checkout"/dist/*.whl "$checkout"/dist/*.tar.gz; do
  echo "--- ${package##*/}"
  "$checkout/.venv/bin/python" -m venv --clear venv
  venv/bin/pip install --quiet "$package"
  venv/bin/sampan --version
  venv/bin/python "$checkout/scripts/train_tiny.py"
  for library in highway nlohmann-json nanobind robin-map; do
    grep --quiet Copyright venv/lib/*/site-packages/sampan-*.dist-info/licenses/$library.txt
  done
done

echo "--- the Debian package"
dpkg --dry-run --log=/dev/null --install "$checkout"/dist/*.deb
dpkg-deb --extract "$checkout"/dist/*.deb root
cmp "$checkout/LICENSE" root/usr/share/doc/libsampan-dev/copyright
for library in highway nlohmann-json; do
  grep --quiet Copyright root/usr/share/doc/libsampan-dev/licenses/$library.txt
done
venv/bin/python "$checkout/examples/c/make_models.py" models
read -ra flags < <(pkg-config --cflags --libs "$(find root -name sampan.pc)")
cc "$checkout/examples/c/dense.c" "${flags[@]}" -o dense
LD_LIBRARY_PATH=$(dirname "$(find root -name libsampan.so)") ./dense models/dense.sampan

wheel=$(echo "$checkout"/dist/*.whl)
for extra in $extras; do
  echo "--- the extra $extra"
  # With no pip or setuptools inside, the environment has only what Sampan asks for.
  "$checkout/.venv/bin/python" -m venv --clear --without-pip venv
  "$checkout/.venv/bin/pip" --python venv install --quiet --no-compile "${wheel}[$extra]"
  mkdir "$extra"
  env --chdir="$extra" "$scratch/venv/bin/python" "$checkout/tests/project/try_extra.py" "$extra"
done
