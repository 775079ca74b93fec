# A checkout or a fork may take a VMM that was started ahead of it. Nobody can tell.

# find_standby leaves its PID in $standby. It is newer than the sandbox's VMM and the spare.
find_standby() {
	sleep 1
	eventually vmms_are 3
	standby=$(ps -o pid= --ppid "$DAEMON" --sort start_time,pid | tail -n 1 | xargs)
}
# takes_standby LINE can fail on a busy host, which may be too slow to use it.
takes_standby() {
	[ ! -d ../copy ] || echo rm copy >"$H/ctl"
	find_standby
	echo "$@" >ctl
	[[ " $(vmms) " == *" $standby "* ]]
}
# on_disk reads past the guest's cache.
on_disk() { guest 'dd if=/root/note iflag=direct bs=4096 2>/dev/null'; }

start_daemon
new_box
[ "$(key backend)" = qemu ] || { stop_daemon && exit; }
eventually vmms_are 2
start_counter
# From here on the machine maps a file that is near its commits.
echo pause >ctl
echo resume >ctl
for note in one two; do
	guest "echo $note >/root/note"
	count >"$WORK/$note"
	printf 'commit\nbranch %s\n' $note >ctl
done
read -r counter _ <"$WORK/one"

echo checkout one >ctl
eventually takes_standby checkout two
is "$(on_disk) $(count)" "two $counter 3"
eventually takes_standby checkout one
is "$(on_disk) $(count)" "one $counter 2"

# What the guest writes goes to the sandbox's disk.
guest 'echo three >/root/note'
echo commit >ctl
is "$(cat head/fs/root/note)" three

eventually takes_standby fork copy
is "$(cd ../copy && guest hostname) $(cd ../copy && on_disk)" "copy three"
echo rm copy >"$H/ctl"
not grep -q 'started ahead failed' "$HARNESS_HOME/daemon.log"

# One that has died is not missed.
find_standby
kill -KILL "$standby"
echo checkout two >ctl
is "$(on_disk) $(count)" "two $counter 3"

# It ends with the machine, which leaves the spare.
echo checkout HEAD >ctl
find_standby
echo pause >ctl
SECONDS=0
eventually vmms_are 1
((SECONDS < 50)) # sooner than it expires
stop_daemon
