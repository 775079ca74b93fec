#!/bin/bash
# root.sh DIR leaves a Debian 13 host in DIR: vmlinuz, and disk. Run it from the top
# of the checkout. The host has systemd and all that the .deb depends on, and QEMU's
# packages from backports wait in its /backports. At boot it runs inside.sh from a
# second disk.
set -euo pipefail
dir=$1 mirror=${HARNESS_MIRROR:-http://deb.debian.org/debian}
depends=$(sed -n '/^Depends: /{s///; s/ ([^)]*)//g; s/ //g; p}' cmd/harness/packaging/control)

cat >"$dir/checks.service" <<'END'
[Unit]
After=multi-user.target
FailureAction=poweroff-immediate
SuccessAction=poweroff-immediate
[Service]
Type=oneshot
User=root
ExecStart=sh -c 'exec >/dev/ttyS1 2>&1; mount -r /dev/nvme0n2 /opt && exec bash /opt/inside.sh'
END
cat >"$dir/answer.service" <<'END'
[Unit]
Description=Answers the watchdog
DefaultDependencies=no
[Service]
ExecStart=sh -c '(stty raw -echo && exec chrt -f 1 cat) <>/dev/ttyS2 >&0'
END

# mmdebstrap has an apt state of its own. The kernel has NVMe and ext4 built in, so
# the smallest maker of an initramfs stands in for one that is never used.
# shellcheck disable=SC2016 # the hooks get the new root as $1
mmdebstrap --quiet --variant=apt --format=tar \
	--include="$depends,systemd-sysv,udev,dbus-user-session,libpam-systemd,procps,linux-image-cloud-amd64,tiny-initramfs" \
	--dpkgopt=force-unsafe-io \
	--customize-hook='APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq -t trixie-backports --download-only -o Dir::Cache::archives="$1/backports" install qemu-system-x86' \
	--setup-hook='mkdir -p "$1/backports/partial"' \
	--customize-hook='chroot "$1" useradd --create-home --shell /bin/bash --groups kvm alice' \
	--customize-hook='echo host >"$1/etc/hostname"; : >"$1/etc/resolv.conf"' \
	--customize-hook="copy-in ${dir@Q}/checks.service ${dir@Q}/answer.service /etc/systemd/system" \
	trixie "$dir/root.tar" "deb $mirror trixie main" "deb $mirror trixie-backports main"

tar -xOf "$dir/root.tar" --wildcards './boot/vmlinuz-*' >"$dir/vmlinuz"
go run ./mountd/rig/internal/disk "$dir/root.tar" "$dir/disk"
rm "$dir/root.tar" "$dir"/*.service
