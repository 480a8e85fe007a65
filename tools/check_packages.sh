#!/usr/bin/env bash
# Packages the last commit, installs it outside the checkout in three ways, and runs `recfeed demo`
# on each. The oldest and the newest set-up also run the tests, without frameworks. Linux only.
#
#   tools/check_packages.sh [wheel] [sdist] [git]      all three by default
#
# OLDEST, STABLE and NEWEST name the Pythons: 3.10, 3.12 (which builds the stable-ABI wheel) and the
# latest. WORK is a folder to work in and keep. PYTEST_FLAGS narrows the tests.
set -euo pipefail

checkout=$(git -C "$(dirname "${BASH_SOURCE[0]}")" rev-parse --show-toplevel)
: "${OLDEST:=python3.10}" "${STABLE:=python3.12}" "${NEWEST:=python3}" "${PYTEST_FLAGS:=}"
if [ -z "${WORK:-}" ]; then
  WORK=$(mktemp -d)
  trap 'rm -rf "$WORK"' EXIT
fi
mkdir -p "$WORK"
cd "$WORK"
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_QUIET=1
if command -v ccache >/dev/null; then export CMAKE_CXX_COMPILER_LAUNCHER=ccache; fi

# The name of a new environment, its Python, and what to install.
install() {
  "$2" -m venv --clear "$1"
  "$1/bin/pip" install "${@:3}"
}

demo() {
  echo "== $1: $("$1/bin/python" -V), $("$1/bin/pip" freeze | grep -iE '^(numpy|pillow)=' | xargs)"
  (cd "$1" && bin/recfeed demo)
  "$1/bin/python" -c 'from recfeed._core import _native; assert "cuda/device/threads.h" in _native.kernel_sources()'
}

# They come from the sdist, whose own src is not on the path.
tests() {
  (cd source && PATH=$WORK/$1/bin:$PATH python -m pytest -q -p no:cacheprovider $PYTEST_FLAGS)
}

check_wheel() {
  tools/bin/python -m build --quiet --wheel --outdir dist source
  tools/bin/auditwheel show dist/*-cp312-abi3-*.whl
  tools/bin/abi3audit --strict dist/*.whl
  PATH=$WORK/tools/bin:$PATH auditwheel repair --wheel-dir dist/repaired dist/*.whl
  if tools/bin/python -m zipfile --list dist/repaired/*.whl | grep '\.libs/.*\.so'; then
    echo "The wheel needs those libraries, which manylinux lacks." >&2
    return 1
  fi
  install wheel "$NEWEST" "$(echo dist/repaired/*.whl)[test]"
  demo wheel
  tests wheel
}

check_sdist() {
  tools/bin/python -c 'import tomllib
for each in tomllib.load(open("source/pyproject.toml", "rb"))["project"]["dependencies"]:
    print(each.replace(">=", "=="))' >oldest.txt
  install sdist "$OLDEST" --constraint oldest.txt "$(echo dist/*.tar.gz)[test]"
  demo sdist
  tests sdist
}

check_git() {
  install git "$STABLE" "git+file://$WORK/clone"
  demo git
}

rm -rf clone dist source
git clone --quiet "$checkout" clone
install tools "$STABLE" build auditwheel abi3audit patchelf
tools/bin/python -m build --quiet --sdist --outdir dist clone
mkdir source
tar -xf dist/*.tar.gz -C source --strip-components=1
for way in ${@:-wheel sdist git}; do "check_$way"; done
echo "All is well."
