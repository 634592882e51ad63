#!/usr/bin/env bash
# Usage: test/openblas/run.sh [PYTEST-ARGUMENT...]
#
# Builds cknn with gcc and clang for each of Debian's and conda-forge's builds of
# OpenBLAS, shared and static, and tests each result in a server.
set -euo pipefail
cd "$(dirname "$0")/../.."

unset PG_CONFIG MAKEFLAGS MAKELEVEL
tools/packages test openblas

declare -A pc_folders
for threads in serial pthread openmp; do
    pc_folders[debian-$threads]=/usr/lib/$(gcc -print-multiarch)/openblas-$threads/pkgconfig
done
for threads in pthreads openmp; do
    prefix=$(tools/conda-env "openblas-$threads" "openblas=*=$threads*")
    pc_folders[conda-$threads]=$prefix/lib/pkgconfig
done

# The server may run as another user.
umask 022
work=$(mktemp -d /tmp/cknn-openblas.XXXXXX)
chmod 755 "$work"
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

# Only the module depends on the choice of OpenBLAS, so the rest is compiled once.
for cc in gcc clang; do
    mkdir "$work/$cc"
    tar -c --exclude='*.[do]' Makefile cknn.control sql src | tar -C "$work/$cc" -x
    for name in "${!pc_folders[@]}"; do
        for link in shared static; do
            rm -f "$work/$cc"/{src/kernel/openblas/module.o,cknn-openblas.so}
            # Optimizing would double the time, and clang warns about the server's flags.
            PKG_CONFIG_PATH=${pc_folders[$name]} make -C "$work/$cc" --silent --jobs="$(nproc)" \
                CC=$cc COPT='-O0 -g0 -w' OPTIMIZE=-Og OPENBLAS_LINK=$link \
                install DESTDIR="$work/builds/$cc-$name-$link"
        done
    done
done

for library in no_threads neighbor; do
    gcc -shared -fPIC -D_GNU_SOURCE -I"$(pg_config --includedir-server)" \
        -o "$work/$library.so" "test/openblas/$library.c"
done

CKNN_FILES=$work/builds/gcc-debian-serial-shared CKNN_OPENBLAS_WORK=$work \
    tools/with-server tools/python -m pytest --quiet test/openblas "$@"
