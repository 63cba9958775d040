#!/bin/sh
# Create .venv if it is missing, and install the project into it at the pinned versions.
set -eu

fail() {
    echo "error: $*" >&2
    exit 1
}

is_supported() {
    "$1" -c 'import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12), (3, 13)))' >/dev/null 2>&1
}

describe() {
    "$1" -c 'import platform; print("Python " + platform.python_version())' 2>/dev/null || echo "not there"
}

choose_python() {
    for candidate in ${PYTHON:+"$PYTHON"} python3 python3.12 python3.11 python3.13 python; do
        if is_supported "$candidate"; then
            echo "$candidate"
            return
        fi
        [ -z "${PYTHON:-}" ] || break
    done
    fail "causal-sweeps needs Python 3.11, 3.12 or 3.13, but ${PYTHON:-python3} is $(describe "${PYTHON:-python3}").
Install one of them, or name it: make setup PYTHON=/path/to/python3.12"
}

if [ -e .venv/bin/python ]; then
    is_supported .venv/bin/python ||
        fail "causal-sweeps needs Python 3.11, 3.12 or 3.13, but .venv has $(describe .venv/bin/python). Delete .venv and try again."
else
    python=$(choose_python)
    "$python" -m venv --clear .venv || {
        rm -rf .venv
        fail "$python cannot create a virtual environment. On Debian or Ubuntu, install python3-venv."
    }
fi

echo "Installing causal-sweeps into .venv" >&2
.venv/bin/python -m pip --version >/dev/null 2>&1 || .venv/bin/python -m ensurepip >/dev/null
pip_install() {
    .venv/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt "$@"
}
pip_install uv
# uv is many times faster, but does not read pip's settings. Where only those reach an index, pip takes over.
.venv/bin/uv pip install --quiet --compile-bytecode --python .venv/bin/python --constraint constraints.txt \
    ${PIP_FIND_LINKS:+--find-links "$PIP_FIND_LINKS"} ${PIP_INDEX_URL:+--default-index "$PIP_INDEX_URL"} \
    --editable '.[dev]' || pip_install --editable '.[dev]'
