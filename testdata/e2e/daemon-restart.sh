# SIGTERM pauses, kill -9 loses no commit, and a home has one daemon.
start_daemon
has "$(harness mount "$WORK/second" 2>&1 || true)" "another daemon (pid $DAEMON, mounted at $H) is already using $HARNESS_HOME"
has "$(grep " $H " /proc/mounts)" "nosuid,nodev"

new_box "$BOX-quiet"
start_counter
read -r pid _ < <(count)
echo 'kept=yes; echo "ready $kept"' >pty
eventually grep -q "^ready yes" screen
new_box "$BOX-busy"
start_job numbers 'i=0; while :; do i=$((i + 1)); echo $i; usleep 10000; done'
start_job ended 'echo history'
eventually test -s jobs/numbers/stdout
is "$(cat jobs/ended/wait)" "exit 0"

stop_daemon
not mountpoint -q "$H"
not sh -c 'echo create x >"$H/ctl"' 2>/dev/null
start_daemon

# One with a running job resumes at once, the other at its first use.
cd "$H/$BOX-busy"
size=$(stat -c %s jobs/numbers/stdout)
grew() { (($(stat -c %s jobs/numbers/stdout) > size + 20)); }
eventually grew
echo kill >jobs/numbers/ctl
is "$(cat jobs/numbers/wait jobs/ended/stdout)" $'signal 15\nhistory'
cmp jobs/numbers/stdout <(seq "$(tail -n1 jobs/numbers/stdout)")
echo rm "$BOX-busy" >"$H/ctl"
cd "$H/$BOX-quiet"
grep -q "^ready yes" screen
is "$(key state)" paused
is "$(count)" "$pid 2"
echo 'echo "still $kept"' >pty
eventually grep -q "^still yes" screen

echo commit acknowledged >ctl
guest 'echo synced >/root/synced; sync'
start_job victim 'sleep 1000'
guest true
not grep -q ^crashed ctl
timeout $((120 * SLOW)) tail -n+1 -f events >"$WORK/followed" &
follower=$!
eventually grep -q "tree commit " "$WORK/followed"
mkdir "$WORK/many" && (cd "$WORK/many" && seq 20 | split -l1)
harness cp "$WORK/many" "$BOX-quiet:/root/many"
eventually grep -q "socket upload path=/root/many$" "$WORK/followed"
kill $follower
# Each of these is the last write to its sandbox, as a later one's flush would cover for it.
api() { curl -fsS --unix-socket "$WORK/socket" "http://harness/sandboxes/$BOX-$1/files/root/$2" "${@:3}" >/dev/null; }
ln -s "$HARNESS_HOME/daemon.sock" "$WORK/socket"
printf 'fork %s HEAD\n' "$BOX-put" "$BOX-moved" >ctl
api put new/file -X PUT -d put
echo moved >"../$BOX-moved/fs/root/draft"
sync "../$BOX-moved/fs/root/draft"
mv "../$BOX-moved/fs/root/"{draft,final}
sync "../$BOX-moved/fs/root"
vmms=$(ps -o pid= --ppid "$DAEMON")
test -n "$vmms"
stop_daemon KILL
gone() { ! grep -qs '^State:.[^Z]' "/proc/$1/status"; }
for vmm in $vmms; do eventually gone "$vmm"; done

start_daemon
cd "$H/$BOX-quiet"
is "$(guest 'cat /root/synced') $(cat jobs/victim/status)" "synced lost"
is "$(guest 'cat /root/many/*')" "$(seq 20)"
is "$(cat "../$BOX-put/fs/root/new/file") $(cat "../$BOX-moved/fs/root/final")" "put moved"
printf 'rm %s\n' "$BOX-put" "$BOX-moved" >"$H/ctl"
has "$(cat status) $(key crashed)" "lost its memory and processes"
has "$(harness ls 2>&1)" "$BOX-quiet crashed at"
has "$(harness events "$BOX-quiet")" "daemon crash "
grep -q 'job-end job=victim status=lost' events
grep -q 'tree job-start command="sleep \*\*\*" job=victim' events
grep -q ' tree remove' "$H/.trails/$BOX-busy"
grep -q ' daemon daemon-end' "$H/.events"
is "$(ls "$H" | xargs)" "README ctl $BOX-quiet err"
echo checkout HEAD >ctl
is "$(cat head/message) $(count)" "acknowledged $pid 3"
not grep -q ^crashed ctl
echo check >"$H/ctl"
stop_daemon
