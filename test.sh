#!/bin/sh
# Installs what the tests need into .venv, and runs the Rust, C and Python tests.
# It needs Rust, a C and C++ compiler, and Python 3.10 or later. Arguments go to ffi/tests/run.sh.
set -eu
cd "$(dirname "$0")"

[ -x .venv/bin/pip ] || python3 -m venv .venv
. .venv/bin/activate
pip install -q -r python/requirements-dev.txt
maturin develop -q

# No test may see the real home folder. The toolchain stays where it is.
export CARGO_HOME="${CARGO_HOME:-$HOME/.cargo}" RUSTUP_HOME="${RUSTUP_HOME:-$HOME/.rustup}"
cargo fetch -q --locked
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export HOME="$scratch"

cargo test --locked --workspace --exclude tallybook-python --exclude tallybook-benches
ffi/tests/run.sh "$@"
pytest -q
