# A create may take a machine that was restored ahead of it. Nobody can tell.

# only_spare removes a sandbox, and leaves the spare's PID in $spare.
only_spare() {
	cd "$WORK"
	echo rm "$1" >"$H/ctl"
	eventually vmms_are 1
	spare=$(vmms)
}
random() { guest 'head -c 16 /dev/urandom | md5sum'; }

start_daemon
new_box first
drawn=$(random)
guest 'echo private >/root/mark'
only_spare first

new_box second
has " $(vmms) " " $spare "
is "$(guest hostname)" second
not guest 'test -e /root/mark'
not test "$(random)" = "$drawn"
(($(guest 'date +%s') >= $(date +%s) - 30 * SLOW))
is "$(ls jobs | grep -c warm || true)" 0

# Its disk is the sandbox's own: what it syncs outlasts the daemon.
guest 'echo kept >/root/synced && sync'
stop_daemon KILL
start_daemon
cd "$H/second"
is "$(guest 'cat /root/synced')" kept
echo commit >ctl
echo checkout HEAD~1 >ctl
not guest 'test -e /root/synced'
cd "$WORK"
echo rm second >"$H/ctl"

# Of creates at the same time, each gets a machine of its own.
new_box third
only_spare third
makers=()
for name in a b c; do
	(new_box $name && guest "echo $name >/root/mark" && random >"$WORK/$name") &
	makers+=($!)
done
for maker in "${makers[@]}"; do wait "$maker"; done
is "$(sort -u a b c | wc -l)" 3
for name in a b c; do is "$("$H/$name/run" sh -c 'hostname; cat /root/mark' </dev/null | xargs)" "$name $name"; done
echo rm a >"$H/ctl"
echo rm b >"$H/ctl"

# A spare that has died is not missed.
only_spare c
kill -KILL "$spare"
new_box fourth
is "$(guest hostname)" fourth
stop_daemon

echo 'no_spare = true' >>"$HARNESS_HOME/config.toml"
start_daemon
new_box fifth
sleep 1
vmms_are 1
echo checkout HEAD >ctl
sleep 2
SECONDS=0
eventually vmms_are 1
((SECONDS < 50)) # a standby would have expired by then
stop_daemon
