#!/bin/bash
# Install those of the given Debian packages that are missing.  usage: system-packages.sh NAME...
set -euo pipefail

if ! command -v dpkg-query >/dev/null; then
  echo "This system has no Debian packages. Going on as if it had the equivalents of: $*"
  exit 0
fi

missing=()
for name in "$@"; do
  if [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$name" 2>/dev/null) != installed* ]]
  then
    missing+=("$name")
  fi
done
((${#missing[@]})) || exit 0

apt_get=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
((EUID == 0)) || apt_get=(sudo "${apt_get[@]}")

echo "Installing system packages: ${missing[*]}"
# One unreachable source fails the update, though the others may have all that is needed.
"${apt_get[@]}" update || true
if ! "${apt_get[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null; then
  echo "Could not install them. As root, run: apt-get install ${missing[*]}" >&2
  exit 1
fi
