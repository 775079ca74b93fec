#!/bin/bash
# run.sh [PART...] installs this checkout's .deb on an emulated Debian 13 host with
# KVM, and runs the parts there in one boot. Run it from the top of the checkout,
# after make build. docs/testing.md says what each part shows.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
here=testdata/hosts released=599b804
export HARNESS_CACHE=${HARNESS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/harness}

fail() {
	echo "$*" >&2
	exit 1
}

# A part can't undo the upgrades of those before it, so they keep this order.
all="service limits user backports" parts=
for part; do
	[[ " $all " == *" $part "* ]] || fail "there is no part $part; choose from: $all"
done
for part in $all; do
	[[ " ${*:-$all} " != *" $part "* ]] || parts+=" $part"
done

# cached NAME COMMAND... has the command fill the cache's folder NAME, unless it is there.
cached() (
	dir=$HARNESS_CACHE/$1
	mkdir -p "$HARNESS_CACHE"
	exec 9>"$dir.lock"
	flock 9
	[[ ! -d $dir ]] || exit 0
	echo "building $dir"
	rm -rf "$dir.new"
	mkdir "$dir.new"
	"${@:2}" "$dir.new"
	mv -T "$dir.new" "$dir"
)

build_released() {
	mkdir "$1/source"
	git archive $released | tar -xC "$1/source"
	make -sC "$1/source" dist >/dev/null
	mv "$1"/source/dist/*.deb "$1/released.deb"
	mv "$1/source/bin" "$1"
	rm -rf "$1/source"
}

host=test-host-$({ cat $here/root.sh && grep ^Depends: cmd/harness/packaging/control; } | cksum | cut -d' ' -f1)
cached "$host" bash $here/root.sh
cached released-$released build_released

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The host has no network, so its second disk brings the kernels and images.
mkdir -p "$work/opt/cache"
PATH=$PWD/bin:$PATH go run ./mountd/rig/internal/prepare busybox debian >/dev/null
if [[ ! -d $HARNESS_CACHE/kernel-v2 ]]; then
	# Its doctor builds the kernel that the released version boots.
	HARNESS_HOME=$work/home "$HARNESS_CACHE/released-$released/bin/harness" doctor >/dev/null
fi
cp -r "$HARNESS_CACHE"/{kernel,kernel13,busybox,debian13b}-v2 "$work/opt/cache"
sh cmd/harness/packaging/dist.sh "$work/dist" >/dev/null
mv "$work"/dist/*.deb "$work/opt/new.deb"
cp -r "$HARNESS_CACHE/released-$released/released.deb" $here/{inside.sh,parts} testdata/e2e/lib.bash "$work/opt"
echo "parts='$parts' SLOW=${HARNESS_TEST_SLOW:-4}" >"$work/opt/settings"
chmod -R a+rX "$work/opt"
mke2fs -q -t ext4 -O ^has_journal -d "$work/opt" "$work/opt.ext4" 2G >/dev/null
rm -rf "$work/opt"

. testdata/firecracker/machine.bash
options+=" root=/dev/nvme0n1 rw rootwait systemd.wants=answer.service systemd.wants=checks.service"
options+=" systemd.mask=getty.target systemd.mask=timers.target systemd.show_status=error"
host=$HARNESS_CACHE/$host
TMPDIR=$work HARNESS_TEST_DEADLINE=${HARNESS_TEST_DEADLINE:-3600} testdata/firecracker/watchdog.sh "$work" qemu-system-x86_64 \
	"${machine[@]}" -kernel "$host/vmlinuz" -append "$options" \
	-drive "id=root,if=none,format=raw,snapshot=on,file=${host//,/,,}/disk" \
	-drive "id=opt,if=none,format=raw,snapshot=on,file=${work//,/,,}/opt.ext4" \
	-device nvme,serial=host -device nvme-ns,drive=root -device nvme-ns,drive=opt | tee "$work/output"

if ! grep -q '^all parts passed' "$work/output"; then
	tail -n 30 "$work/console" >&2
	fail "not all of these passed:$parts"
fi
