# gVisor keeps processes through commits and daemons, loses no disk when it can't, and runs only what asks for it.
. "$E2E/outside.bash"
rm -f "$HARNESS_HOME/config.toml"
start_daemon
if [ "$(id -u)" != 0 ]; then
	refused "$H/ctl" "create $BOX backend=gvisor" 'not supported' 'needs root'
	stop_daemon
	exit
fi
not holds <(key backend "$H/ctl") gvisor
echo hello >page
mkdir data
serve open
new_box "$BOX" backend=gvisor "net=host.internal:$open"
echo share "$WORK/data" /data >ctl
start_counter
read -r pid _ < <(count)
guest 'echo one >/root/note'
echo commit one >ctl
test -s head/memory
guest 'echo two >/root/note'
echo fork "$BOX-fork" >ctl
[ "$(key cpu_percent "../$BOX-fork/stats" | cut -d. -f1)" -le "$((150 * $(key cpus ctl)))" ]
echo checkout HEAD >ctl
is "$(count) $(guest 'cat /root/note')" "$pid 2 one"
cd "$H/$BOX-fork"
is "$(count) $(guest "cat /root/note; hostname; wget -qO- host.internal:$open/page" | xargs)" "$pid 2 two $BOX-fork hello"
cd "$H/$BOX"
is "$(guest 'echo shared >/data/file; cat /data/file') $(cat "$WORK/data/file")" 'shared shared'
harness export -s "$BOX" -o "$WORK/exported"

# Debian's runsc sets no attribute on a workspace. A checkout still takes back the guest's work alone.
mkdir "$WORK/project"
echo 1 >"$WORK/project/mine"
new_box "$BOX-work" backend=gvisor "workspace=$WORK/project"
both() { is "$(cd "$WORK/project" && grep -r . | sort | xargs), $(guest 'cd /workspace; grep -H . *' | xargs)" "$1, $1"; }
echo 2 >"$WORK/project/mine"
echo sync >ctl
echo commit >ctl
echo 3 >"$WORK/project/mine"
guest 'echo 1 >/workspace/its'
echo sync >ctl
both 'its:1 mine:3'
echo checkout HEAD >ctl
echo sync >ctl
both mine:3
echo 4 >"$WORK/project/mine"
echo sync >ctl
harness fork -s "$BOX-work" --ref HEAD "$BOX-old" >/dev/null
cd "$H/$BOX-old"
echo sync >ctl
both mine:4
# What a commit has seen of the host's edits is not replayed, after a checkout, in a fork or after a merge.
echo 1 >"$WORK/project/gone"
echo sync >ctl
guest 'cd /workspace; rm gone; echo 5 >mine'
echo commit >ctl
echo checkout HEAD >ctl
echo sync >ctl
both mine:5
guest 'echo 6 >/workspace/mine'
echo fork "$BOX-new" >ctl
echo 1 >"$WORK/project/later"
cd "$H/$BOX-new"
echo sync >ctl
both 'later:1 mine:6'
guest 'rm /workspace/later'
cd "$H/$BOX-old"
mark=$(guest 'readlink /.harness-sync || true')
echo merge "$BOX-new" / >ctl
is "$(guest 'readlink /.harness-sync || true')" "$mark"
echo sync >ctl
both 'later:1 mine:6'
cd "$WORK"
harness rm -q "$BOX-work" "$BOX-old" "$BOX-new"

# The machine ends when its memory runs out, and its job says so.
has "$(exits 125 harness map -s "$BOX" -n 1 -- dd if=/dev/zero of=/dev/null bs=900M count=1 2>&1)" 'of memory'

# Debian's runsc can't save a process that holds a deleted file open. Newer ones can.
unsavable() {
	start_job holder 'exec 3>/root/gone; rm /root/gone; echo unsynced >/root/last; echo ready; exec sleep 600'
	eventually holds jobs/holder/stdout ready
}
cd "$H/$BOX-fork"
unsavable
if ! echo commit >ctl; then
	has "$(cat err)" 'deleted file'
	refused ctl pause busy 'deleted file'
	is "$(count) $(cat status jobs/holder/status | xargs)" "$pid 3 ready running"
fi

# The next daemon goes on with what could be saved, and boots the disk of what could not.
cd "$WORK"
kill "$DAEMON"
wait "$DAEMON" || grep -q 'was not saved, and will boot from its disk' "$HARNESS_HOME/daemon.log"
rm -r "$HARNESS_HOME/mountable" # as if another host had written every disk
start_daemon
cd "$H/$BOX"
is "$(count) $(guest 'cat /root/note /data/file' | xargs)" "$pid 3 one shared"
is "$(cat "$H/$BOX-fork/fs/root/last")" unsynced
cd "$H/$BOX-fork"
rmdir jobs/holder
guest 'rm /root/last'
unsavable
cd "$WORK"
harness rm "$BOX-fork" >/dev/null 2>&1
harness restore "$BOX-fork" >/dev/null 2>&1
harness start -s "$BOX-fork" >/dev/null 2>&1
is "$(cat "$H/$BOX-fork/fs/root/last")" unsynced
harness map -s "$BOX-fork" -n 1 --prefix "$BOX-kept" --keep first --score 'test -s /root/work' -- \
	sh -c 'exec 3>/root/gone; rm /root/gone; sleep 600 >/dev/null 2>&1 & echo work >/root/work'
is "$(cat "$H/$BOX-kept-1/fs/root/work")" work
harness rm -q "$BOX-fork" "$BOX-kept-1"

# A commit's memory does not choose gVisor, and the host mounts only a copy of its disk.
has "$(exits 1 harness import exported "$BOX-copy" -q 2>&1)" 'add --backend gvisor'
harness import exported "$BOX-copy" --backend gvisor -q >/dev/null
cd "$H/$BOX-copy"
is "$(count)" "$pid 2"
uuid() { debugfs -R stats head/disk 2>/dev/null | grep UUID; }
before=$(uuid)
echo commit >ctl
[ "$(uuid)" != "$before" ]

# A killed daemon leaves nothing behind.
cd "$WORK"
supervisors=$(vmms)
stop_daemon KILL
for supervisor in $supervisors; do eventually test ! -e "/proc/$supervisor/ns/mnt"; done
start_daemon
is "$(cat "$H/$BOX-copy/fs/root/note")" one
echo check >"$H/ctl"
stop_daemon
