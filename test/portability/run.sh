#!/usr/bin/env bash
# Runs the unit tests, golden hashes included, on three emulated CPUs: an x86-64
# with no AVX, and an aarch64 with and without the dot-product instructions.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [[ $(uname -m) != x86_64 ]]; then
    echo "Skipped: this suite cross-compiles from x86-64. Here, make test checks the same hashes."
    exit 77
fi

tools/packages portability
sysroot=$(tools/debian-sysroot arm64 libopenblas-serial-dev libgfortran5 libcmocka-dev libcmocka0)

# emulate COMMAND KERNELS [MAKE-ARGUMENT...]
emulate() {
    local output status=0

    output=$(tools/private-make -f test/portability/emulate.mk emulate \
        EMULATOR="$1" "${@:3}" 2>&1) || status=$?
    if ((status != 0)) || ! grep -qx "Kernels: $2" <<<"$output"; then
        printf '%s\n%s: failed\n' "$output" "$1" >&2
        return 1
    fi
    echo "$1: $(grep -c ' OK ]' <<<"$output") tests passed"
}

# OPENBLAS_CORETYPE makes OpenBLAS use that CPU's instructions on any other, so where
# it is set, the old CPU gets the reference BLAS.
libraries=()
if [[ -n ${OPENBLAS_CORETYPE-} ]]; then
    echo "OPENBLAS_CORETYPE is set, so Nehalem runs the reference BLAS."
    libraries=(REFERENCE_BLAS=1)
fi

emulate "qemu-x86_64 -cpu Nehalem" "portable blas" "${libraries[@]}" &
nehalem=$!
status=0
emulate_arm() {
    CC=aarch64-linux-gnu-gcc emulate "qemu-aarch64 -cpu $1 -L /usr/aarch64-linux-gnu" "$2" \
        SYSROOT="$sysroot"
}
emulate_arm cortex-a53 "portable blas" || status=1
emulate_arm neoverse-n1 "portable blas dotprod" || status=1
wait "$nehalem" || status=1
exit "$status"
