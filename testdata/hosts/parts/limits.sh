# A VMM's cgroup holds at its limits, and what reaches them ends nothing else.
fill_cache kernel13 busybox
install_new
echo 'no_spare = true' | install -D /dev/stdin ~/.harness/config.toml
start_service
daemon=$(daemon_pid)
new_box
vmm=$(pgrep -P "$daemon" qemu-system)
group=/sys/fs/cgroup$(cut -d: -f3 "/proc/$vmm/cgroup")
has "$group" /harness.service/harness-vm-
is "$(cat "$group"/{cpu,memory,pids}.max | xargs)" "200000 100000 $((776 << 20)) 129"
events() { key "$2" "$group/$1.events"; }
# join COMMAND... stands in for a VMM that runs wild.
join() { (echo $BASHPID >"$group/cgroup.procs" && exec "$@"); }

step "a guest that fills its memory stays within the limit"
guest 'mount -t tmpfs -o size=150m full /mnt && ! dd if=/dev/zero of=/mnt/zeros bs=1M 2>/dev/null; echo kept >/root/note; sync'
is "$(events memory oom_kill)" 0
new_box bystander
start_counter
read -r counter _ < <(count)

step "threads"
is "$(join perl -e 'while (defined($pid = fork)) { $pid or sleep, exit; push @all, $pid } kill 9, @all; 1 until wait < 0; print @all < 129')" 1
not test "$(events pids max)" = 0

step "memory"
echo 1000 >"/proc/$vmm/oom_score_adj"
exits 137 join dd if=/dev/zero of=/dev/null bs=1G count=1 2>/dev/null
eventually test ! -e "/proc/$vmm"
is "$(daemon_pid) $(count)" "$daemon $counter 2"
cd "$H/$BOX"
eventually guest 'grep -qx kept /root/note'
has "$(key crashed)" "ran out of memory"
cd /
harness rm "$BOX" bystander
systemctl stop harness
