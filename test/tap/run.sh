#!/usr/bin/env bash
# Usage: test/tap/run.sh [t/NAME.pl...]
#
# Runs the tests that need servers of their own: to crash, replicate or upgrade.
# PG_CONFIG must name a PostgreSQL that has its TAP modules, as Debian's does.
set -euo pipefail
cd "$(dirname "$0")"

tools=../../tools
tests=("$@")
(($#)) || tests=(t/*.pl)
"$tools/packages" tap

# PostgreSQL refuses to run as root, and root's folders may be closed to others.
become=()
if ((EUID == 0)); then
    become=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi
umask 022
top=$(mktemp -d /tmp/cknn-tap.XXXXXX)
work=$top/work
bindir=$top/install$("${PG_CONFIG:-pg_config}" --bindir)
support=$(dirname "$("${PG_CONFIG:-pg_config}" --pgxs)")/../test

clean_up() {
    local status=$? file

    trap '' HUP INT PIPE TERM
    set +e
    for file in "$work"/tmp_check/*/pgdata/postmaster.pid; do
        [[ -e $file ]] && "${become[@]}" "$bindir/pg_ctl" --silent --mode=immediate \
            --pgdata="${file%/*}" stop
    done
    if ((status != 0)) && [[ -d $work/tmp_check/log ]]; then
        file=$(mktemp -d -t cknn-tap-logs.XXXXXX)
        cp -R "$work/tmp_check/log/." "$file"
        grep -hE 'PANIC|TRAP|terminated by signal [^9]|^error running SQL' "$file"/* >&2
        echo "The logs are in $file." >&2
    fi
    rm -rf "$top"
    exit "$status"
}

trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

# The sockets admit anyone, so only this folder's mode keeps others out.
mkdir -m 700 "$work"
cp -R t lib fixtures "$work"
if ((EUID == 0)); then
    chown -R nobody "$work"
    chmod 711 "$top"
fi

"$tools/stage" "$top/install"

# pg_upgrade wants cknn in the server's own folder, so these environments are private.
# Both are conda-forge's: a system's build may add column options that 18 refuses.
if [[ ${tests[*]} == *pg_upgrade* ]]; then
    for version in 15 18; do
        prefix=$(CKNN_ENVS=$top "$tools/conda-env" "$version" "postgresql=$version")
        PG_CONFIG=$prefix/bin/pg_config "$tools/private-make" install
        export "CKNN_PREFIX_$version=$prefix"
    done
fi

cd "$work"
PATH=$bindir:$PATH HOME=$work TMPDIR=$work TESTDIR=$work LANG=C \
    PG_REGRESS=$support/regress/pg_regress \
    "${become[@]}" prove --timer --jobs 2 -I lib -I "$support/perl" "${tests[@]}"
