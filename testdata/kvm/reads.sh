# Memory that a fork only reads stays shared. Only KVM would copy it.
# The first fork finds none of it in the host's cache, and the second finds all.

# private PID prints the KiB that a process shares with no file.
private() { awk '$1 == "RssAnon:" { print $2 }' "/proc/$1/status"; }

# reads NAME forks, and counts what a read of 256 MiB costs the fork.
reads() {
	local others vmm before turned
	others=$(vmms)
	echo fork "$1" >"$H/$BOX/ctl"
	cd "$H/$1"
	guest 'dd if=/dev/shm/one of=/dev/null bs=65536 2>/dev/null'
	vmm=$(vmms | tr ' ' '\n' | grep -vx "${others:-none}")
	before=$(private "$vmm")
	guest 'dd if=/dev/shm/large of=/dev/null bs=65536 2>/dev/null'
	turned=$(($(private "$vmm") - before))
	echo "$(key backend), $1: $turned of 262144 KiB turned private" >>"$COUNTS"
	((turned <= 262144 / 10)) || echo "$1" >>"$WORK/copied"
}

echo 'no_spare = true' >>"$HARNESS_HOME/config.toml"
start_daemon
new_box "$BOX" memory=640M
guest 'head -c 1048576 /dev/urandom >/dev/shm/one; for i in $(seq 256); do cat /dev/shm/one; done >/dev/shm/large'
echo pause >ctl
eventually vmms_are 0
reads uncached
reads cached
not test -e "$WORK/copied"
stop_daemon
