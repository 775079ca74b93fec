#!/bin/bash
# emulate.sh SCRIPT [ARG...] runs a bash script as root on an emulated AMD host
# with KVM, and exits with its status. docs/testing.md lists its settings.
#
# The script starts in the current folder, with this PATH, HOME and HARNESS_*.
# That host has no network. It sees this one's files under a throwaway overlay,
# and can really write only to $HARNESS_TEST_OUT. Its $TMPDIR is an empty ext4.
# Its kernel is Debian's generic one, which has the KVM and 9P modules.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
PATH=$PATH:/usr/sbin:/sbin

fail() {
	echo "$*" >&2
	exit 1
}

[[ -f ${1:-} ]] || fail "usage: $0 SCRIPT [ARG...]"
for tool in qemu-system-x86_64 apt-get dpkg-deb depmod mke2fs xz; do
	command -v $tool >/dev/null || fail "the emulated host needs $tool, which is not on PATH"
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# fetch DIR leaves the kernel, its modules and an initramfs's programs in DIR.
fetch() (
	rm -rf "$1.new"
	mkdir -p "$1.new/debs" "$1.new/initramfs/modules"
	cd "$1.new/debs"
	# Package lists of its own, as the host's may be missing or stale.
	mkdir -p lists/partial
	apt=(-qq -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)")
	apt-get "${apt[@]}" update || true # one unreachable source need not matter
	kernel=$(apt-cache "${apt[@]:1}" depends linux-image-amd64 | awk '$1 == "Depends:" && !n++ { print $2 }')
	[[ $kernel ]] || fail "apt knows no linux-image-amd64: the emulated host needs Debian, and its mirror"
	apt-get "${apt[@]}" download "$kernel" busybox-static
	for deb in *.deb; do
		dpkg-deb -x "$deb" .
	done
	cd ..
	mkdir lib
	mv debs/boot/vmlinuz-* vmlinuz
	mv "$(find debs -maxdepth 3 -type d -path '*/lib/modules')" lib/
	find debs -type f -path '*/bin/busybox' -exec mv {} initramfs/ \;
	rm -rf debs lib/modules/*/kernel/{sound,drivers/{gpu,iio,infiniband,media,net/ethernet,net/wireless,scsi,staging,usb}}
	release=$(ls lib/modules)
	depmod -b . "$release"
	# The modules that mount the root, numbered in load order.
	number=10
	modprobe -d "$PWD" -S "$release" --show-depends -a virtio_pci virtio_blk 9pnet_virtio 9p crc32c_generic ext4 overlay |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r file; do
		copy=initramfs/modules/$((number++)).ko
		xz -dcf "$file" >"$copy"
	done
	mv -T "$1.new" "$1"
)

export HARNESS_CACHE=${HARNESS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/harness}
parts=$HARNESS_CACHE/emulated-host-v2
mkdir -p "$HARNESS_CACHE"
exec {lock}>"$parts.lock"
flock "$lock"
[[ -d $parts ]] || fetch "$parts"
exec {lock}>&-

mkdir -p "${HARNESS_TEST_OUT:=$work/out}" "$work/result"
HARNESS_TEST_OUT=$(realpath "$HARNESS_TEST_OUT")
export HARNESS_NO_VMM_DOWNLOAD=1 HARNESS_TEST_OUT HARNESS_TEST_SLOW=${HARNESS_TEST_SLOW:-2}
{
	declare -px PATH HOME "${!HARNESS_@}"
	printf 'cd %q && exec bash' "$PWD"
	printf ' %q' "$@"
} >"$work/start"

cp -r "$parts/initramfs" "$work"
cp "$here/init" "$work/initramfs"
printf '%s\n' "$work" "$parts" "$HARNESS_TEST_OUT" >"$work/initramfs/folders"
(cd "$work/initramfs" && find . | ./busybox cpio -o -H newc 2>/dev/null) >"$work/initramfs.cpio"
mke2fs -q -t ext4 -O ^has_journal "$work/scratch.ext4" 40G >/dev/null

. "$here/machine.bash"
setpriv --pdeathsig TERM "$here/watchdog.sh" "$work" qemu-system-x86_64 "${machine[@]}" \
	-kernel "$parts/vmlinuz" -initrd "$work/initramfs.cpio" -append "$options" \
	-drive "file=${work//,/,,}/scratch.ext4,format=raw,if=virtio,cache=unsafe,discard=unmap" \
	-virtfs local,path=/,mount_tag=root,security_model=none,multidevs=remap,readonly=on \
	-virtfs "local,path=${work//,/,,}/result,mount_tag=result,security_model=none" \
	-virtfs "local,path=${HARNESS_TEST_OUT//,/,,},mount_tag=out,security_model=none" &
watchdog=$!
trap 'kill $watchdog; wait $watchdog; exit 1' INT TERM HUP
wait $watchdog

if [[ ! -s $work/result/status ]]; then
	tail -n 150 "$work/console" >&2
	fail "the emulated host stopped before the script ended"
fi
exit "$(<"$work/result/status")"
