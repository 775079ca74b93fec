#!/bin/sh
# usage: image.sh
# Prints the path of a Debian root filesystem with the tools that the scripts
# beside this one use. It is built on the host, as emulation is too slow for that.
set -eu
packages=busybox-static,ca-certificates,crun,curl,docker-cli,docker.io,git,iptables,netbase,npm,podman,python3-pip
cache=${HARNESS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/harness}
image=$cache/tools-$(echo "trixie $packages" | cksum | cut -d' ' -f1).tar
if [ ! -e "$image" ]; then
	mkdir -p "$cache"
	mmdebstrap --quiet --variant=apt --format=tar --include="$packages" \
		--customize-hook='rm "$1/etc/resolv.conf" "$1/etc/hostname"' \
		trixie "$image.partial" "${HARNESS_MIRROR:-http://deb.debian.org/debian}" >&2
	mv "$image.partial" "$image"
fi
echo "$image"
