#!/bin/sh
# Installs what the tests need besides Python packages: Chromium, a compiler, and axe-core and actionlint into DIR.
set -eu

AXE=4.14.1
ACTIONLINT=1.7.12
SHELLCHECK=0.11.0
dir=${1:?usage: scripts/tools.sh DIR}

need() { # PROGRAM, from the Debian package of that name
    command -v "$1" >/dev/null && return
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$1" fonts-dejavu-core
}

need chromium
need g++  # vLLM compiles with it on the CPU, and the cuda tests build a stand-in driver.
mkdir -p "$dir"

if ! grep -qs "axe v$AXE" "$dir/node_modules/axe-core/axe.min.js"; then
    need npm
    npm install --silent --no-save --no-package-lock --ignore-scripts --prefix "$dir" "axe-core@$AXE"
fi

if ! "$dir/conda/bin/actionlint" -version 2>/dev/null | grep -q "$ACTIONLINT"; then
    command -v micromamba >/dev/null || {
        echo "scripts/tools.sh: no micromamba, so no actionlint; only 'make lint' needs it" >&2
        exit 0
    }
    rm -rf "$dir/conda"
    micromamba create -q -y -p "$(cd "$dir" && pwd)/conda" -c conda-forge "actionlint=$ACTIONLINT" "shellcheck=$SHELLCHECK"
fi
