#!/bin/sh
# Gets what the tests use besides Python packages, without root: scripts/tools.sh DIR PYTHON
set -eu

AXE=4.14.1
ACTIONLINT=1.7.12
SHELLCHECK=0.11.0
dir=${1:?usage: scripts/tools.sh DIR PYTHON}
python=${2:?usage: scripts/tools.sh DIR PYTHON}

has() { command -v "$1" >/dev/null; }
mkdir -p "$dir"

has chromium || "$python" -m playwright install --only-shell chromium

if ! grep -qs "axe v$AXE" "$dir/node_modules/axe-core/axe.min.js"; then
    if has npm; then
        npm install --silent --no-save --no-package-lock --ignore-scripts --prefix "$dir" "axe-core@$AXE"
    else
        echo "scripts/tools.sh: no npm, so no axe-core; the tests of the page's accessibility will skip" >&2
    fi
fi

if ! "$dir/conda/bin/actionlint" -version 2>/dev/null | grep -q "$ACTIONLINT"; then
    if has micromamba; then
        rm -rf "$dir/conda"
        micromamba create -q -y -p "$(cd "$dir" && pwd)/conda" -c conda-forge "actionlint=$ACTIONLINT" "shellcheck=$SHELLCHECK"
    else
        echo "scripts/tools.sh: no micromamba, so no actionlint; only 'make lint' needs it" >&2
    fi
fi
