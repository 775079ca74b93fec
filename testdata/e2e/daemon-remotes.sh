# A running sandbox moves between two daemons through a real S3 server, and each
# of the three is killed on the way.
. "$E2E/remotes.bash"
MiB=$((1 << 20))
start_s3
on b
start_daemon
harness remote add origin s3://boxes/team
on a
start_daemon
echo "remote add origin s3://boxes/team/" >"$H/ctl"
is "$(key remote "$H/ctl")" "origin s3://boxes/team"

head -c $((32 * MiB)) /dev/urandom >blob
sum=$(md5sum <blob)
new_box box net=none env=PRIVATE=yes
cp "$WORK/blob" fs/root/blob
guest "sync; $DROP_CACHES"
start_counter
read -r pid _ < <(count)
echo 'kept=yes; echo "ready $kept"' >pty
eventually grep -q "^ready yes" screen
start_job waiter 'echo before; until [ -e /run/go ]; do sleep 1; done; echo after'
eventually test -s jobs/waiter/stdout
echo commit first >ctl
echo branch feature/x HEAD~1 >ctl
log=$(cat log)

# A push outlasts the death of its daemon and of the server, and sends nothing twice.
harness push -q box 2>"$WORK/refusal" &
pusher=$!
eventually moved sent $((8 * MiB))
kill_s3
wait $pusher || has "$(cat "$WORK/refusal")" 'remote origin: it'
start_s3
harness push -q box 2>/dev/null &
eventually moved sent $((16 * MiB))
echo pause >ctl
stop_daemon KILL
wait $! || true
start_daemon
cd "$H/box"
kill_s3
refused ctl push 'No route to host' 'remote origin: it cannot be reached'
start_s3
echo push >ctl
is "$(key upstream) $(harness remote ls origin)" "origin/box origin/box"
sent=$(key sent "$H/ctl")
echo push origin >ctl
is "$(key sent "$H/ctl")" "$sent"

# The clone has the processes, the job and the terminal, but no settings, and not the blob.
on b
refused "$H/ctl" "clone origin/nobody" 'No such file' 'it has no sandbox nobody'
echo clone --lazy origin/box net=none >"$H/ctl"
cd "$H/box"
is "$(count) $(cat log)" "$pid 2 $log"
is "$(key branch) $(readlink -f branches/feature/x) $(guest 'echo ${PRIVATE-unset}')" "main $(readlink -f head/../"$(cat head/parent)") unset"
guest 'touch /run/go'
is "$(cat jobs/waiter/wait jobs/waiter/stdout)" $'exit 0\nbefore\nafter'
echo 'echo "still $kept"' >pty
eventually grep -q "^still yes" screen
on_gvisor || not moved fetched $((32 * MiB)) # it copies the whole disk first
is "$(key download "$H/ctl")" "origin on-demand"
refused "$H/ctl" "remote rm origin" 'busy' 'clones still need remote origin'

# Half fetched, it takes all that a whole one does.
guest 'echo from b >/root/note'
printf 'commit second\nfork twin\npush\n' >ctl
printf 'gc\ncheck\n' >"$H/ctl"
on_gvisor || not moved fetched $((32 * MiB))
stop_daemon
start_daemon
echo check >"$H/ctl"
cd "$H/twin"
is "$(count)" "$pid 3"

# Without the server the guest waits, and the host's readers are told why.
if ! on_gvisor; then
	kill_s3
	not cat head/fs/root/blob >/dev/null 2>&1
	cd "$H/box"
	refused "$H/ctl" fetch 'No route to host' 'remote origin: it cannot be reached'
	echo check >"$H/ctl"
	has "$(cat err)" 'the guest waits whenever it needs what is not downloaded yet: remote origin'
	harness exec twin -- md5sum /root/blob </dev/null >"$WORK/sum" &
	reader=$!
	sleep 2
	is "$(cat "$WORK/sum")" ""
	start_s3
	eventually moved fetched $((8 * MiB))
	wait $reader
	is "$(cut -c-32 "$WORK/sum")" "${sum:0:32}"
fi
harness fetch -q
is "$(key download "$H/ctl")$(cat err)" ""
echo rm twin >"$H/ctl"

# A pull moves the machine, and can be undone.
on a
cd "$H/box"
guest 'echo unsaved >/root/note'
harness pull -q box
is "$(cat head/message fs/root/note) $(count)" $'second\nfrom b '"$pid 3"
echo checkout - >ctl
is "$(cat head/message fs/root/note)" $'first\nunsaved'
echo pull >ctl

# Of two racing pushes one is refused, and a pull then keeps both.
for host in a b; do
	on $host
	echo "commit on $host" >"$H/box/ctl"
done
for host in a b; do
	on $host
	harness push -q box 2>"$WORK/refusal-$host" &
	declare "racer_$host=$!"
done
losers=
wait $racer_a || losers+=a
wait $racer_b || losers+=b
[[ $losers == [ab] ]] || fail "the pushes of '$losers' were refused"
has "$(cat "$WORK/refusal-$losers")" "pull first"
winner=$(tr ab ba <<<$losers)
on $losers
cd "$H/box"
refused ctl "push -f" 'Stale' 'which this sandbox lacks'
refused ctl pull 'Stale' 'main has diverged, and theirs is now the branch origin/main'
is "$(cat head/message branches/origin/main/message)" "on $losers"$'\n'"on $winner"
echo push -f >ctl

# A download goes on after its daemon is killed, and then the remote is needed no more.
on b
printf 'rm box\ngc\n' >"$H/ctl"
fetched=$(key fetched "$H/ctl")
is "$(harness clone -q --net none origin/box again) $(ls "$H/again/branches" | xargs)" "again feature main"
on_gvisor || eventually moved fetched $((fetched + 16 * MiB))
echo pause >"$H/again/ctl"
stop_daemon KILL
start_daemon
downloaded() { [ -z "$(key download "$H/ctl")" ]; }
eventually downloaded
kill_s3
printf 'remote rm origin\ncheck\n' >"$H/ctl"
cd "$H/again"
is "$(cat head/message) $(md5sum <head/fs/root/blob) $(count)" "on $losers $sum $pid 3"
stop_daemon
on a
echo check >"$H/ctl"
stop_daemon
