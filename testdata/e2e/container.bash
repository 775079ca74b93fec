# For the scripts that run containers, with a daemon of their own.

# needs_root ends the script for any other user, who must be told why.
needs_root() {
	[ "$(id -u)" != 0 ] || return 0
	refused "$H/ctl" "create $BOX backend=container" 'not supported' 'needs root'
	stop_daemon
	exit
}

# holdings lists what the daemon's containers have of the host's: processes,
# loop devices and cgroups.
holdings() {
	local supervisor init
	for supervisor in $(pgrep -P "$DAEMON" -f -- --supervise-container); do
		init=$(pgrep -P "$supervisor")
		echo "/proc/$supervisor/ns/mnt" "/proc/$init"
		echo "/sys/dev/block/$(awk '$5 == "/" { print $3 }' "/proc/$init/mountinfo")"
	done
	find /sys/fs/cgroup -name "harness-container-$DAEMON-*" -prune 2>/dev/null || true
}

# remember_holdings notes them, and released tells whether all are gone.
remember_holdings() {
	local path
	HELD=() ATTACHED=()
	for path in $(holdings); do
		# Another program may take a loop device as soon as it is free.
		[[ $path == /sys/dev/* ]] && ATTACHED+=("$path/diskseq $(cat "$path/diskseq")") || HELD+=("$path")
	done
	((${#HELD[@]} >= 3 && ${#ATTACHED[@]} >= 1)) || fail "no container is running"
}
released() {
	local path
	for path in "${HELD[@]}"; do [ ! -e "$path" ] || return 1; done
	for path in "${ATTACHED[@]}"; do ! holds "${path% *}" "${path#* }" || return 1; done
}
