#!/usr/bin/env bash
# The last commit, installed from the Debian package, from the archive and from a
# fresh clone, runs the README's example.  Each goes into a copy of the system's
# server, outside the checkout.  The package must also pass lintian.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)

unset PG_CONFIG MAKEFLAGS MAKELEVEL
"$checkout/tools/packages" test deb package

work=$(mktemp -d -t cknn-package.XXXXXX)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
cd "$work"

quietly() {
    "$@" >log 2>&1 || { cat log >&2 && false; }
}

# install_from SOURCE DESTDIR
install_from() {
    quietly make -C "$1" --jobs="$(nproc)"
    quietly make -C "$1" install DESTDIR="$work/$2"
}

git clone --quiet "$checkout" clone
quietly make -C clone dist
quietly make -C clone deb
lintian --allow-root --fail-on error,warning clone/build/deb/*.changes

version=$(sed -n "s/^default_version = '\(.*\)'/\1/p" clone/cknn.control)
server=$(pg_config --version | grep -oP '^PostgreSQL \K\d+')
dpkg-deb --extract clone/build/deb/"postgresql-$server-cknn_$version"-*.deb from-package
zcmp clone/CHANGELOG.md from-package/usr/share/doc/*/changelog.gz

unzip -q "clone/build/cknn-$version.zip"
"$checkout/tools/python" "$checkout/test/package/check_meta.py" "cknn-$version" "$version"
install_from "cknn-$version" from-archive
install_from clone from-clone

# No source is left for an installed file to lean on.
rm -rf clone "cknn-$version"

for files in from-package from-archive from-clone; do
    echo "== $files"
    CKNN_FILES=$files "$checkout/tools/with-server" \
        "$checkout/tools/python" -m pytest --quiet "$checkout/test/oracle/test_readme.py"
done
