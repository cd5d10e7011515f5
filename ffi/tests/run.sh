#!/bin/sh
# Builds the library, then builds and runs every C test in this folder.
# With --valgrind, a memory error or leak fails the test.
set -eu
cd "$(dirname "$0")/../.."
cargo build -p tallybook-ffi --lib --example call
lib=$(cd "${CARGO_TARGET_DIR:-target}/debug" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
runner=
if [ "${1:-}" = --valgrind ]; then
    runner="valgrind -q --leak-check=full --num-callers=40 --error-exitcode=1 --suppressions=ffi/tests/valgrind.supp"
fi
strict="-Wall -Wextra -Werror -pedantic -Iffi/include"

${CXX:-c++} -std=c++17 $strict -fsyntax-only -x c++ ffi/include/tallybook.h
for source in ffi/tests/*.c; do
    name=$(basename "$source" .c)
    ${CC:-cc} -std=c99 -D_XOPEN_SOURCE=700 -g $strict "$source" -o "$scratch/$name" \
        -L"$lib" -Wl,-rpath,"$lib" -ltallybook -pthread
    # Each test runs from the repository's root, with an empty folder as its home and its argument.
    mkdir "$scratch/$name.home"
    HOME="$scratch/$name.home" $runner "$scratch/$name" "$scratch/$name.home"
    echo "ok $name"
done

${CC:-cc} -std=c99 $strict ffi/tests/conventions.c "$lib/libtallybook.a" -o "$scratch/static" \
    -pthread -ldl -lm
"$scratch/static"
echo "ok static"
