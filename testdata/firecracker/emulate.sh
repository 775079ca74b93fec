#!/bin/bash
# emulate.sh WORK runs the bash script WORK/steps on an emulated AMD host with
# KVM, and exits with its status. That host has no network. It sees this one's
# files under a throwaway overlay, and can really write only to WORK/out.
# Its kernel is Debian's generic one, which has the KVM and 9P modules.
set -euo pipefail
work=$1 here=$(cd "$(dirname "$0")" && pwd)
PATH=$PATH:/usr/sbin:/sbin

for tool in qemu-system-x86_64 apt-get dpkg-deb mke2fs; do
	command -v $tool >/dev/null || {
		echo "the emulated host needs $tool, which is not on PATH" >&2
		exit 1
	}
done

# In load order. Those that a kernel has built in are passed over.
modules="virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci virtio_blk
	netfs fscache 9pnet 9pnet_virtio 9p crc32c_generic crc16 mbcache jbd2 ext4 overlay fuse
	irqbypass kvm ccp kvm-amd"

# fetch DIR leaves the kernel, its modules and a static busybox in DIR.
fetch() (
	mkdir -p "$work/debs/tree" "$work/fetched/modules"
	cd "$work/debs"
	kernel=$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" { print $2; exit }')
	[[ $kernel ]] || {
		echo "apt knows no linux-image-amd64: the emulated host needs Debian, after apt-get update" >&2
		exit 1
	}
	apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$kernel" busybox-static
	for deb in *.deb; do
		dpkg-deb -x "$deb" tree
	done
	cp tree/boot/vmlinuz-* ../fetched/vmlinuz
	find tree -type f -path '*/bin/busybox' -exec cp {} ../fetched/ \;
	number=10
	for module in $modules; do
		file=$(find tree -name "$module.ko*")
		target=../fetched/modules/$((number++))-$module.ko
		case $file in
		*.xz) xz -dc "$file" >"$target" ;;
		*.ko) cp "$file" "$target" ;;
		esac
	done
	rm -rf "$work/debs" "$1.new"
	mv "$work/fetched" "$1.new"
	mv -T "$1.new" "$1"
)

parts=$HARNESS_CACHE/emulated-host-$(cksum <<<"$modules" | cut -d' ' -f1)
[[ -d $parts ]] || fetch "$parts"

mkdir "$work/initramfs"
cp -r "$parts/busybox" "$parts/modules" "$here/init" "$work/initramfs"
echo "$work" >"$work/initramfs/work"
(cd "$work/initramfs" && find . | ./busybox cpio -o -H newc 2>/dev/null) >"$work/initramfs.cpio"
mke2fs -q -t ext4 -O ^has_journal "$work/scratch.ext4" 40G >/dev/null
declare -px PATH "${!HARNESS_@}" >"$work/environment"

# Calibrating the TSC can hang under emulation, so the kernel is told its rate.
khz=$(awk '/^cpu MHz/ { printf "%d", $4 * 1000; exit }' /proc/cpuinfo)
escaped=${work//,/,,}
qemu-system-x86_64 -M q35 -accel tcg -cpu max -smp "${HARNESS_TEST_CPUS:-1}" -m "${HARNESS_TEST_MEMORY:-4096}" \
	-nodefaults -display none -no-reboot -serial stdio \
	-kernel "$parts/vmlinuz" -initrd "$work/initramfs.cpio" \
	-append "console=ttyS0 loglevel=2 panic=-1 mitigations=off norandmaps tsc_early_khz=$khz tsc=reliable no_timer_check" \
	-drive "file=$escaped/scratch.ext4,format=raw,if=virtio,cache=unsafe" \
	-virtfs local,path=/,mount_tag=root,security_model=none,multidevs=remap,readonly=on \
	-virtfs "local,path=$escaped/out,mount_tag=out,security_model=none" </dev/null &
qemu=$!
trap 'kill $qemu' INT TERM HUP
wait $qemu

[[ -s $work/out/status ]] || {
	echo "the emulated host stopped before the tests ended" >&2
	exit 1
}
exit "$(<"$work/out/status")"
