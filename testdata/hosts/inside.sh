#!/bin/bash
# Runs as root on the emulated host, from /opt. With no argument it runs each part
# that /opt/settings names; with one, that part.
# shellcheck disable=SC2154 # set in /opt/settings
. /opt/settings
export SLOW HARNESS_NO_VMM_DOWNLOAD=1 DEBIAN_FRONTEND=noninteractive

# fill_cache ENTRY... gives this user those kernels and images.
fill_cache() {
	mkdir -p ~/.cache/harness
	for entry; do
		ln -sfn "/opt/cache/$entry-v2" ~/.cache/harness/
	done
}

install_debs() { apt-get install -qq -o Dpkg::Use-Pty=0 "$@" >/var/log/install.log 2>&1 || fail "$(cat /var/log/install.log)"; }

install_new() {
	[ "$(dpkg-query -Wf '${Version}' harness 2>/dev/null)" = "$(dpkg-deb -f /opt/new.deb Version)" ] || install_debs /opt/new.deb
}

start_service() {
	mkdir -p /etc/systemd/system/harness.service.d
	printf '[Service]\nEnvironment=HARNESS_NO_VMM_DOWNLOAD=1\n' >/etc/systemd/system/harness.service.d/offline.conf
	systemctl daemon-reload
	systemctl enable -q --now harness
	eventually test -f /harness/ctl
}

daemon_pid() { systemctl show -P MainPID harness; }

# as_alice PART runs a part in a login session of an ordinary user.
as_alice() { runuser -l alice -c "bash /opt/inside.sh $1"; }

step() { echo "  $(cut -d. -f1 /proc/uptime) s: $*"; }

if (($#)); then
	H=/harness BOX=box
	[ "$UID" = 0 ] || H=~/harness
	cd ~ || exit
	. /opt/lib.bash
	# shellcheck disable=SC1090
	. "/opt/parts/$1.sh"
	exit
fi

stty -onlcr <&1
echo "$(. /etc/os-release && echo "$PRETTY_NAME"), Linux $(uname -r), up after $(cut -d. -f1 /proc/uptime) s"
verdict="all parts passed"
for part in $parts; do
	SECONDS=0
	if bash /opt/inside.sh "$part" </dev/null; then
		echo "PASS $part ($SECONDS s)"
	else
		journalctl -q -n 30 -u harness -o cat
		tail -n 30 /home/alice/.harness/daemon.log 2>/dev/null
		echo "FAIL $part ($SECONDS s)"
		verdict="a part failed"
		systemctl kill -q -s KILL harness
		systemctl stop harness
		loginctl kill-user -s KILL alice 2>/dev/null
		grep -o ' /[^ ]*harness[^ ]* fuse' /proc/mounts | cut -d' ' -f2 | xargs -r umount -l
		rm -rf {/root,/home/alice}/.harness
	fi
done
echo "$verdict"
stty -onlcr <&1 # waits until the output has been sent
