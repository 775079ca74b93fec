# Nine things that go wrong in other sandbox runtimes.
new_box

# 1. File changes are lost from the second resume on.
# 8. The guest is unreachable after a restore.
for round in 1 2 3; do
	guest "echo $round >>/root/rounds"
	printf '%s\n' pause resume commit "checkout HEAD" >ctl
	is "$(guest 'sync; '"$DROP_CACHES"'; cat /root/rounds')" "$(seq $round)"
	is "$(cat fs/root/rounds)" "$(seq $round)"
done

# 2. The disk is captured before memory stops, and the restored filesystem is corrupt.
start_job churn 'mkdir /root/churn; cd /root/churn; i=0
	until [ -e /tmp/enough ]; do i=$((i + 1)); seq $i $((i + 3000)) >new; mv new $((i % 20)); echo $i >>written; done'
eventually test -s fs/root/churn/written
for _ in 1 2 3; do
	echo commit under load >ctl
	e2fsck -fn head/disk >/dev/null 2>&1
done
echo checkout HEAD~1 >ctl
touch fs/tmp/enough
is "$(cat jobs/churn/wait)" "exit 0"
guest 'sync; '"$DROP_CACHES"'; cd /root/churn; seq $(tail -n1 written) | cmp - written'
echo checkout main >ctl
touch fs/tmp/enough
cat jobs/churn/wait >/dev/null

# 4. A client that went away blocks a job's output after a resume.
# 5. A process survives a resume but is gone from the list, or can't be attached to again.
mkfifo "$WORK/unread"
exec 4<>"$WORK/unread"
./run sh -c 'head -c 1000000 /dev/zero; until [ -e /tmp/go ]; do sleep 0.1; done; head -c 3000000 /dev/zero; exit 5' </dev/null >"$WORK/unread" &
newest() { ls jobs | sort -n | tail -n1; }
printing() { [ "$(stat -c %s "jobs/$(newest)/stdout")" = 1000000 ]; }
eventually printing
job=$(newest)
printf '%s\n' commit pause >ctl
kill -9 $!
printf '%s\n' resume "checkout HEAD" >ctl
is "$(cat "jobs/$job/status")" running
touch fs/tmp/go
is "$(cat "jobs/$job/wait") $(stat -c %s "jobs/$job/stdout")" "exit 5 4000000"

# 3. Forks share one writable disk.
# 6. A fork keeps the old wall clock.
# 7. Forks draw the same random numbers.
on_gvisor || guest 'date -s 2001-01-01 >/dev/null'
guest 'mkfifo /run/drawn
	(until [ "$(hostname)" != faults ]; do usleep 10000; done; head -c 16 /dev/urandom | od -An -x >/run/drawn) &'
echo commit >ctl
for fork in a b; do
	began=$(date +%s)
	echo fork "$BOX-$fork" HEAD >ctl
	now=$("../$BOX-$fork/run" date +%s)
	((now >= began - 1 && now <= $(date +%s) + 1))
	"../$BOX-$fork/run" sh -c "echo $fork >/root/mine; sync; cat /run/drawn" >"$WORK/drawn-$fork"
done
test -s "$WORK/drawn-a"
not cmp -s "$WORK/drawn-a" "$WORK/drawn-b"
for fork in a b; do
	is "$("../$BOX-$fork/run" sh -c "$DROP_CACHES"'; cat /root/mine')" $fork
done
not test -e fs/root/mine

# 9. Snapshots pile up with no way to get the space back.
size() { du -sk "$HARNESS_HOME/store" | cut -f1; }
head -c 30000000 /dev/urandom >"../$BOX-a/fs/root/big"
echo commit >"../$BOX-a/ctl"
echo gc >"$H/ctl"
full=$(size) used=$(key used "../$BOX-a/ctl")
((used > 30000000))
printf '%s\n' "rm $BOX-a" gc check >"$H/ctl"
((full - $(size) > 25000))
