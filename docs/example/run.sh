#!/bin/sh
# What `make run` does: starts a daemon in the background, walks through the
# README's example, and leaves the tree mounted.
set -eu
harness=$(cd "$(dirname "$0")/../.." && pwd)/bin/harness
home=${HARNESS_HOME:-$HOME/.harness}
mkdir -p "$home"

# The daemon notes its pid and its mount point in the home's lock file.
mounted() {
	[ -f "$home/lock" ] && root=$(sed -n 's/.*, mounted at //p' "$home/lock") && [ -n "$root" ] && [ -f "$root/ctl" ]
}
if ! mounted; then
	setsid "$harness" mount </dev/null >>"$home/daemon.log" 2>&1 &
	until mounted; do
		kill -0 $! 2>/dev/null || { tail -n 5 "$home/daemon.log" >&2; exit 1; }
		sleep 0.1
	done
fi

box=box n=1
while [ -e "$root/$box" ]; do n=$((n + 1)) box=box$n; done

step() {
	printf '$ %s\n' "$1"
	eval "$1" || { cat "$root/err" err >&2; exit 1; }
}
step "echo create $box > '$root/ctl' && cd '$root/$box'"
step "echo 'echo v1 > /root/note' > exec"
step "echo commit first note > ctl"
step "echo checkout -b try > ctl"
step "echo v2 > fs/root/note"
step "./run grep -q v2 /root/note </dev/null && echo commit second note > ctl"
step "! diff -r branches/main/fs/root branches/try/fs/root"
step "echo checkout main > ctl"
step "cat fs/root/note"

cat <<END

The tree is mounted at $root. Try:  $root/$box/run uname -a
To pause every sandbox and unmount:  kill $(sed 's/^pid \([0-9]*\).*/\1/' "$home/lock")
END
