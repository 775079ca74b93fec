# A container has the history, network, secrets and shares of any sandbox, less its memory.
. "$E2E/outside.bash"
. "$E2E/container.bash"
. "$E2E/mounts.bash"
. "$E2E/stats.bash"
start_daemon --listen 127.0.0.1:0
refused "$H/ctl" "create $BOX backend=tee" 'not supported' 'no supported host has'
not test "$(key backend "$H/ctl")" = container

# Only the daemon's owner may ask for one.
gets 201 POST /tokens -d "{\"sandboxes\": [\"$BOX\"]}"
(
	URL=$(sed -n 's/.* url=//p' "$HARNESS_HOME/daemon.log") CURL=(-H "Authorization: Bearer $(field .token)")
	gets 403 POST /sandboxes -d "$(jq -n '{name: env.BOX, metadata_json: {runtime_backend: "Docker"} | tojson}')"
	says 'a container needs an unlimited token'
	gets 403 POST /ctl -d "create $BOX backend=container"
)
needs_root

new_box "$BOX" backend=docker net=none
export HARNESS_SANDBOX=$BOX
is "$(key backend) $(guest 'hostname; uname -r' | xargs)" "container $BOX $(uname -r)"

# filesystem prints what tells a commit's ext4 from a copy of its files.
filesystem() { dumpe2fs -h "${1:-.}/head/disk" 2>/dev/null | grep '^Filesystem UUID'; }
first=$(filesystem)

# A commit holds the disk and says so. The container carries on.
start_counter
start_job waiting 'sleep 600'
guest 'echo one >/root/note'
echo commit one >ctl
is "$(count | cut -d' ' -f2) $(cat jobs/waiting/status)" '1 running'
is "$(ls head/ | xargs)" 'changes chunks disk disk-only fs id manifest message parent time'
is "$(cat head/fs/root/note)" one
has "$(cat head/changes)" root/note
has "$(harness log | head -n 1)" 'one (disk only)'
gets 200 GET "/sandboxes/$BOX/snapshots"
is "$(field '.[0] | [.disk_only, .unfrozen] | tojson')" '[true,false]'

# A checkout, a fork and a resume all boot.
echo two >fs/root/note
echo fork "$BOX-twin" >ctl
is "$(cd "$H/$BOX-twin" && key backend && guest 'cat /root/note; echo twin >/root/note; ls /run/ask 2>/dev/null || true')" $'container\ntwo'
echo rm "$BOX-twin" >"$H/ctl"
echo checkout main >ctl
is "$(guest 'cat /root/note; ls /run/ask 2>/dev/null || true')" one
not holds jobs/waiting/status running
echo checkout - >ctl
is "$(cat fs/root/note)" two
echo checkout -f main >ctl
guest '(trap "echo told >/root/ending; exit" TERM; trap "" HUP; touch /run/ready; while :; do sleep 0.1; done) >/dev/null 2>&1 &
	until [ -e /run/ready ]; do sleep 0.1; done'
remember_holdings
echo pause >ctl
in_state paused
released
is "$(guest 'cat /root/note /root/ending' | xargs)" 'one told'
echo set idle 1s >ctl
eventually in_state paused
printf '%s\n' 'set idle off' stop start >ctl
echo 'echo terminal $((6 * 7))' >pty
eventually grep -q 'terminal 42' screen

is_measured

# The link is the only way out.
echo hello >"$WORK/page"
serve open
not guest "wget -qO- http://127.0.0.1:$open/page" 2>/dev/null
not guest "wget -qO- http://host.internal:$open/page" 2>/dev/null
echo allow "host.internal:$open" >ctl
is "$(guest "wget -qO- http://host.internal:$open/page")" hello
has "$(cat netlog)" "allowed tcp host.internal:$open"
echo precious | harness secret MINE "host.internal:$open"
guest '[ -n "$MINE" ] && [ "$MINE" != precious ]'
has "$(guest 'wget -qO- --post-data "{\"message\": \"from inside\"}" $HARNESS_URL/sandboxes/self/snapshots')" '"disk_only":true'
mkdir "$WORK/data"
echo share "$WORK/data" /data >ctl
guest 'echo shared >/data/file'
is "$(cat "$WORK/data/file")" shared

# A token that may run no command reads the disk, and no mount.
gets 201 POST /tokens -d '{"read_only": true}'
(
	URL=$(sed -n 's/.* url=//p' "$HARNESS_HOME/daemon.log") CURL=(-H "Authorization: Bearer $(field .token)")
	gets 200 GET "/sandboxes/$BOX/files/root/note"
	for path in files/data/file files/run/harness 'archive?path=/data/file'; do
		gets 403 GET "/sandboxes/$BOX/$path"
		says 'sees only the disk'
	done
)
echo share -d /data >ctl
sees_mounts

# A disk goes to a VM and back, and its owners stay.
owners='stat -c "%u:%g %a" /root/from-* /bin/busybox /root | xargs'
guest 'touch /root/from-container; chown 1234:5678 /root/from-container; chmod 4750 /root/from-container'
echo commit >ctl
is "$(stat -c %u:%g fs/root/from-container head/fs/root/from-container | uniq | wc -l)" 1
is "$(filesystem)" "$first" # through every kind of boot, its own disk was never copied
new_box "$BOX-vm" net=none
echo checkout --boot "$BOX@main" >ctl
not test "$(key backend)" = container
guest 'touch /root/from-vm; chown 65534:42 /root/from-vm; chmod 600 /root/from-vm'
was=$(guest "$owners")
is "$was" '1234:5678 4750 65534:42 600 0:0 755 0:0 700'
echo commit >ctl
cd "$H/$BOX"
refused ctl "checkout $BOX-vm@HEAD" 'not supported' 'checkout --boot'
echo checkout --boot "$BOX-vm@HEAD" >ctl
is "$(key backend) $(guest "$owners")" "container $was"

# Whichever way a VM's disk comes, the host mounts a copy of its files, which is then its own.
runs_on_a_copy() {
	cd "$H/$1"
	is "$(key backend) $(guest "$owners")" "container $was"
	echo commit >ctl
	not test "$(filesystem)" = "$first"
	not grep -q -e busybox -e from- head/changes
}
echo fork "$BOX-twin" HEAD >ctl
echo create "$BOX-made" "image=$BOX-vm@HEAD" backend=container >"$H/ctl"
echo export "$BOX-vm" "$WORK/vm.harness" HEAD >"$H/ctl"
echo import --boot "$WORK/vm.harness" "$BOX-imported" backend=container >"$H/ctl"
for box in "$BOX-twin" "$BOX-made" "$BOX-imported" "$BOX"; do runs_on_a_copy "$box"; done
copy=$(filesystem)
printf '%s\n' 'checkout HEAD' commit >ctl
is "$(filesystem)" "$copy"

# A commit that says a container made it is not believed. Nor is a disk from before
# there were marks, which keeps even what was never committed.
guest 'echo uncommitted >/root/note'
echo stop >ctl
rm -r "$HARNESS_HOME/mountable"
echo start >ctl
runs_on_a_copy "$BOX"
not test "$(filesystem)" = "$copy"
is "$(cat head/fs/root/note)" uncommitted
copy=$(filesystem "$H/$BOX-twin")
printf '%s\n' "checkout $BOX-twin@HEAD" commit >ctl
not test "$(filesystem)" = "$copy"

# A disk that can't be copied is refused. Here the root folder's inode is wiped.
cd "$H/$BOX-vm"
table=$(debugfs -R 'imap /' head/disk 2>/dev/null | sed -n 's/.*located at block \([0-9]*\),.*/\1/p')
guest "sync; dd if=/dev/zero of=/dev/vda bs=256 seek=$((table * 16 + 1)) count=1 conv=notrunc,fsync 2>/dev/null"
echo commit damaged >ctl
cd "$H/$BOX"
refused ctl "checkout --boot $BOX-vm@HEAD" 'needs cleaning' "can't be copied"
echo checkout - >ctl
is "$(guest "$owners")" "$was"
stop_daemon
