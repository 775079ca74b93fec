# A container takes more memory and other CPUs as it runs, and a larger disk with a boot.
. "$E2E/container.bash"
start_daemon
needs_root
new_box "$BOX" backend=container net=none
export HARNESS_SANDBOX=$BOX
# limit prints the container's, under either version of cgroups.
limit() { find /sys/fs/cgroup -path "*/harness-container-$DAEMON-*" \( -name "$1" -o -name "$2" \) -exec cat {} + 2>/dev/null | grep -o '^[0-9]*' | sort -n | head -1; }
limits() { echo "$(limit cpu.max cpu.cfs_quota_us) $(limit memory.max memory.limit_in_bytes)"; }
start_counter
read -r pid _ < <(count)
start_job waiting 'sleep 600'
guest 'echo one >/root/note'
echo commit one >ctl

has "$(harness set memory 512M 2>&1)" 'took no boot'
echo set cpus 2 >ctl
is "$(limits) $(count)" "200000 $((512 << 20)) $pid 2"
echo commit two >ctl

# Its jobs can't be saved, so a boot must wait for them.
refused ctl 'set disk 2G' busy 'running jobs'
refused ctl 'set memory 256M' busy 'running jobs'
harness job kill waiting
exits 143 harness job wait waiting
guest 'echo two >/root/note'
has "$(harness set disk 2G 2>&1)" 'took a boot'
is "$(guest 'cat /root/note') $(limits)" "two 200000 $((512 << 20))"
echo commit large >ctl
is "$(dumpe2fs -h head/disk 2>/dev/null | awk '/^Block count/ { print $3 }') $(key disk)" "$((2 << 18)) $((2 << 30))"
has "$(dumpe2fs -h head/disk 2>/dev/null)" resize_inode
is "$(harness diff HEAD~1 HEAD | grep /root/ | xargs)" 'M /root/note'

echo stop >ctl
has "$(harness set memory 128M 2>&1)" 'stays stopped'
stop_daemon KILL
start_daemon
cd "$H/$BOX"
echo start >ctl
is "$(limits)" "200000 $((128 << 20))"
remember_holdings
echo checkout HEAD~1 >ctl
eventually released # a checkout does not wait for that
is "$(guest 'cat /root/note') $(key disk) $(limits)" "one $((1 << 30)) 200000 $((512 << 20))"

# What is attached to a sandbox stays so under a new name, and it stays the current one.
unset HARNESS_SANDBOX
cd "$WORK"
mkdir project shared
echo mine >project/file
echo live >shared/file
harness create before --backend container --image busybox --memory 256M --disk 1G --net none --workspace project -q
echo "share '$WORK/shared' /shared ro" >"$H/before/ctl"
echo hush-hush-value | harness secret TOKEN host.internal
harness job start server 'httpd -f -p 8000 -h /shared'
harness forward 0 8000
read -r port _ < <(key forward "$H/before/ctl")
placeholder=$(harness exec -- sh -c 'echo theirs >file; echo $TOKEN')
harness sync
harness rename after
is "$(harness exec -- sh -c 'hostname; echo $TOKEN' | xargs)" "after $placeholder"
is "$(harness ssh -- hostname </dev/null) $(curl -sS --retry 5 --retry-all-errors "http://127.0.0.1:$port/file")" 'after live'
harness sync --undo -s after
is "$(cat project/file)" mine
harness sync
is "$(cat project/file)" theirs

# A follower of a job is told if the daemon goes before the job's end.
harness job start talk 'echo early; sleep 600'
harness logs -f >followed 2>&1 &
follower=$!
eventually holds followed early
stop_daemon KILL
exits 1 wait $follower
has "$(cat followed)" 'hung up'
start_daemon
is "$(harness exec -- hostname)" after
stop_daemon
