#!/bin/sh
# usage: dist.sh DIR
# Run from the top of the checkout. Leaves a tarball and a .deb in DIR.
set -eu
umask 022
out=$1
here=$(dirname "$0")
version=$(bin/harness --version)
version=${version##* }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$out"

name=harness-$version-linux-amd64
sh "$here/stage.sh" "$work/$name" /usr/local
tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner -czf "$out/$name.tar.gz" "$name"

root=$work/deb
sh "$here/stage.sh" "$root/usr" /usr
gzip -9n "$root"/usr/share/man/man1/*
install -D -t "$root/DEBIAN" "$here/postinst" "$here/prerm"
sed -e "s|@VERSION@|$version|" -e "s|@SIZE@|$(du -sk "$root/usr" | cut -f1)|" \
	-e "s|@MAINTAINER@|${MAINTAINER:-The harness maintainers <root@localhost>}|" "$here/control" >"$root/DEBIAN/control"
(cd "$root" && find usr -type f -exec md5sum {} +) >"$root/DEBIAN/md5sums"
dpkg-deb --root-owner-group -Zgzip --build "$root" "$out/harness_${version}_amd64.deb" >/dev/null

ls "$out/$name.tar.gz" "$out/harness_${version}_amd64.deb"
