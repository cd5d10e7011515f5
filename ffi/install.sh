#!/bin/sh
# Usage: ffi/install.sh PREFIX
# Builds the C library, and installs its header, both libraries and a pkg-config file under PREFIX.
# DESTDIR stages the files elsewhere. PROFILE=dev skips optimisation.
set -eu
[ $# -eq 1 ] || { echo "usage: $0 PREFIX" >&2; exit 2; }
case $1 in /*) prefix=$1 ;; *) prefix=$PWD/$1 ;; esac
root=${DESTDIR:-}$prefix
mkdir -p "$root/include" "$root/lib/pkgconfig"
root=$(cd "$root" && pwd)

cd "$(dirname "$0")/.."
profile=${PROFILE:-release}
cargo build --locked --profile "$profile" -p tallybook-ffi
built=${CARGO_TARGET_DIR:-target}/$(echo "$profile" | sed 's/^dev$/debug/')
version=$(cargo pkgid -p tallybook-ffi | sed 's/.*[@#]//')

install -m 644 ffi/include/tallybook.h "$root/include/"
if [ "$(uname)" = Darwin ]; then
    install -m 755 "$built/libtallybook.dylib" "$root/lib/"
    install_name_tool -id "$prefix/lib/libtallybook.dylib" "$root/lib/libtallybook.dylib"
    install -m 644 "$built/libtallybook.a" "$root/lib/"
    private="-liconv -framework CoreFoundation"
else
    install -m 755 "$built/libtallybook.so" "$root/lib/"
    # Cargo's archive exposes SQLite, zstd and Rust's runtime, which would clash with a host's own.
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    wanted=$(nm -D --defined-only "$built/libtallybook.so" | awk '{ print "-u", $3 }')
    ld -r --gc-sections --force-group-allocation $wanted "$built/libtallybook.a" -o "$scratch/tallybook.o"
    objcopy --wildcard --keep-global-symbol 'tallybook_*' --strip-debug -R .llvmbc -R .llvmcmd "$scratch/tallybook.o"
    ar rcs "$scratch/libtallybook.a" "$scratch/tallybook.o"
    install -m 644 "$scratch/libtallybook.a" "$root/lib/"
    private="-lpthread -ldl -lm"
fi

cat >"$root/lib/pkgconfig/tallybook.pc" <<END
prefix=$(printf %s "$prefix" | sed 's/ /\\ /g')
includedir=\${prefix}/include
libdir=\${prefix}/lib

Name: tallybook
Description: Imports coding agents' logs into one SQLite file and keeps an exact cost ledger
Version: $version
Cflags: -I\${includedir}
Libs: -L\${libdir} -ltallybook
Libs.private: $private
END
echo "Installed. Use PKG_CONFIG_PATH=$prefix/lib/pkgconfig"
