# On a full disk a container gets ENOSPC, its host goes on, and nothing fsynced is lost.
is "$(hostname)" emulated
mkdir small
mke2fs -q -t ext4 -m 0 -O ^has_journal small.ext4 520M >/dev/null
mount -o loop small.ext4 small
trap 'cd /; umount -l "$WORK/small"' EXIT
mkdir -m 700 small/home
ln -s "$HARNESS_HOME/daemon.log" small/home/daemon.log
export HARNESS_HOME=$WORK/small/home
start_daemon

free() { df --output=avail -m "$WORK/small" | tail -n1; }
# leave MIB fills the disk up to that.
leave() { fallocate -l "$(($(free) - $1))M" "$(mktemp "$WORK/small/filler.XXXX")"; }
make_room() { rm "$WORK"/small/filler.*; }
host_syncs() { timeout $((20 * SLOW)) sync; }
is_full() {
	eventually holds status error
	has "$(cat err)" "the host's disk is full"
}
has_room() {
	eventually holds status ready
	not grep -q "disk is full" err
}

new_box "$BOX-other" backend=container net=none
new_box "$BOX" backend=container net=none
guest 'head -c 1000000 /dev/urandom >/root/kept; sync /root/kept /root'
kept=$(guest 'md5sum /root/kept')
start_counter

# The container fills the disk itself. It lives on, and can delete what it wrote.
leave 320
said=$(guest 'dd if=/dev/zero of=/root/big bs=1M 2>&1 || true')
has "$said" 'No space left on device'
is_full
has "$(harness get -s "$BOX")" "the host's disk is full"
host_syncs
guest 'sync /root/big; [ "$(stat -c %s /root/big)" -gt 30000000 ]; rm /root/big; sync /root'
has_room
eventually guest 'head -c 20000000 /dev/zero >/root/again 2>/dev/null && sync /root/again'
is "$(count | cut -d' ' -f2)" 1

# Another program fills it, and the container overwrites blocks that it has already.
guest 'echo late >/root/late; sync /root/late /root'
start_job writer 'while dd if=/dev/zero of=/root/again bs=64k count=4 conv=notrunc,fsync 2>/dev/null; do sleep 0.2; done; sleep 600'
leave 1
is_full
has "$(cat "$H/err")" "the host's disk is full"
eventually grep -q 'had no room for its writes' err
is "$(cat jobs/writer/status)" lost
host_syncs
for _ in 1 2 3 4; do refused ctl start 'No space left' 'MiB free'; done
echo rm "$BOX-other" >"$H/ctl"
not test -e "$H/$BOX-other"

make_room
has_room
is "$(guest 'md5sum /root/kept; cat /root/late')" "$kept"$'\nlate'
guest 'echo after >/root/after'
echo commit >ctl
is "$(cat head/fs/root/after)" after
e2fsck -fn head/disk
echo check >"$H/ctl"
stop_daemon
