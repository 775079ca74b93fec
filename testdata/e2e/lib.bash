# Read before every script. A script runs under bash in an empty folder, with:
#   $H             where the tree is mounted
#   $BOX           a sandbox name of its own, and the prefix of any more
#   $HARNESS_HOME  the daemon's home; `harness` is on PATH
#   $SLOW          how many times longer than usual to wait
# A script named daemon-*.sh gets a home of its own, and starts the daemon itself.
set -Eeu
trap 'fail "\`$BASH_COMMAND\` failed"' ERR
WORK=$PWD
exec 9>&2 # a failure is heard even where stderr is redirected

fail() {
	echo "FAIL, line ${BASH_LINENO[*]}: $*" >&9
	tail -v -n 20 "$H/err" "$H/$BOX"*/err >&9 2>/dev/null || true
	exit 1
}

# is GOT WANT
is() { [ "$1" = "$2" ] || fail "got '$1', want '$2'"; }

# has TEXT PART
has() { [[ $1 == *"$2"* ]] || fail "'$1' lacks '$2'"; }

not() { if "$@"; then fail "\`$*\` succeeded"; fi; }

# exits CODE COMMAND…
exits() {
	local code=0
	"${@:2}" || code=$?
	is "$code" "$1"
}

# eventually COMMAND…
eventually() {
	local deadline=$((SECONDS + 90 * SLOW)) pause=$((50 * SLOW))e-3
	until "$@"; do
		((SECONDS < deadline)) || fail "\`$*\` never held"
		sleep "$pause"
	done
}

# holds FILE TEXT
holds() { [ "$(cat "$1" 2>/dev/null)" = "$2" ]; }

# key NAME [CTL] prints a value from a ctl file.
key() { sed -n "s/^$1 //p" "${2:-ctl}"; }

# in_state STATE [CTL]
in_state() { [ "$(key state "${2:-ctl}")" = "$1" ]; }

# on_gvisor tells whether the daemon's sandboxes run there. docs/gvisor.md lists what they can't do.
on_gvisor() { [ "${HARNESS_TEST_BACKEND:-}" = gvisor ]; }
on_debians_gvisor() { on_gvisor && [[ $(runsc --version) == *0.0~2024* ]]; }

# $DROP_CACHES has a guest forget the files that it has read. gVisor keeps none.
DROP_CACHES='echo 3 >/proc/sys/vm/drop_caches'
if on_gvisor; then DROP_CACHES=:; fi

# refused CTL LINE STRERROR CAUSE: the write fails so, and err quotes the line and names the cause.
refused() {
	local said
	if said=$({ printf '%s\n' "$2" >"$1"; } 2>&1); then fail "'$2' was accepted"; fi
	has "$said" "$3"
	has "$(cat "${1%ctl}err")" "${2:0:100}"
	has "$(cat "${1%ctl}err")" "$4"
}

# new_box [NAME [KEY=VALUE…]] makes a small sandbox, and enters it.
new_box() {
	echo create "${1:-$BOX}" image=busybox memory=256M disk=1G "${@:2}" >"$H/ctl"
	cd "$H/${1:-$BOX}"
}

# guest SCRIPT runs a script in the sandbox of the current folder.
guest() { ./run sh -c "$1" </dev/null; }

# start_job NAME SCRIPT [OPTION]
start_job() {
	mkdir "jobs/$1"
	printf '%s\n' "$2" >"jobs/$1/cmd"
	echo start "${3:-}" >"jobs/$1/ctl"
}

# start_counter leaves a process in the guest that counts in a variable alone.
# count prints its PID and its next number. It waits in a read, since gVisor's
# checkpoint would interrupt an open.
start_counter() {
	guest 'mkfifo /run/ask /run/answer
		sh -c "n=0; while :; do read x; n=\$((n + 1)); echo \$\$ \$n >/run/answer; done" <>/run/ask &'
}
count() { guest 'echo >/run/ask; cat /run/answer'; }

# hide_firecracker keeps later daemons from restoring with the one on PATH, as
# they would when the configured one does not fit.
hide_firecracker() {
	mkdir "$WORK/hidden"
	ln -s /bin/false "$WORK/hidden/firecracker"
	PATH=$WORK/hidden:$PATH
}

# start_daemon [FLAG…] and stop_daemon [SIGNAL] are for daemon-*.sh.
start_daemon() {
	(cd / && exec harness mount "$H" "$@" </dev/null >>"$HARNESS_HOME/daemon.log" 2>&1) &
	DAEMON=$!
	eventually grep -qs "^pid $DAEMON\b" "$HARNESS_HOME/lock"
	eventually test -f "$H/ctl"
}
stop_daemon() {
	cd "$WORK"
	kill "-${1:-TERM}" "$DAEMON"
	wait "$DAEMON" 2>/dev/null || [ "${1:-}" = KILL ] || fail "the daemon exited with $?"
}

# vmms lists that daemon's VMMs by PID.
vmms() { ps -o pid= --ppid "$DAEMON" | xargs; }
vmms_are() { [ "$(vmms | wc -w)" = "$1" ]; }
