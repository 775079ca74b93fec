# On a full host disk commits are refused, guests wait, and rm and gc free space.
# The home is a small tmpfs, in a mount namespace that ends with this script.
if on_gvisor; then exit; fi # this host would mount its disk, and a fault could stall the host
if [ -z "${IN_NAMESPACE:-}" ]; then
	[ "$(id -u)" = 0 ] || as_root=--map-root-user
	IN_NAMESPACE=1 exec unshare --mount ${as_root:-} bash -c '. "$E2E/lib.bash"; . "$E2E/daemon-full-disk.sh"'
fi
mkdir small
mount -t tmpfs -o size=1500m tmpfs small
cp -a "$HARNESS_HOME" small/home
ln -s "$HARNESS_HOME/daemon.log" small/home/daemon.log
export HARNESS_HOME=$WORK/small/home
start_daemon
new_box "$BOX-big"
head -c 40000000 /dev/urandom >fs/root/big
echo commit >ctl
new_box
echo kept >fs/root/note
echo commit before >ctl
# A waiting write holds up the thread that also carries Firecracker's link.
answers=true
[ "$(key backend)" != firecracker ] || answers=false

free() { df --output=avail -k "$WORK/small" | tail -n1; }
fallocate -l "$(($(free) - 1000))K" "$WORK/small/filler"
refused ctl commit "No space left" "disk"
is "$(cat head/fs/root/note head/message)" $'kept\nbefore'
if $answers; then is "$(guest 'cat /root/note')" kept; fi
start_job writer 'head -c 5000000 /dev/urandom >/root/late; echo writing; sync'
if $answers; then eventually holds jobs/writer/stdout writing; fi
sleep $((2 * SLOW))
is "$(cat jobs/writer/status)" running

stored=$(key stored "$H/ctl")
printf '%s\n' "rm $BOX-big" gc >"$H/ctl"
((stored - $(key stored "$H/ctl") > 40000000))
rm "$WORK/small/filler"
is "$(cat jobs/writer/wait)" "exit 0"
echo commit after >ctl
is "$(stat -c %s head/fs/root/late)" 5000000
echo check >"$H/ctl"

# A shutdown that can't save a sandbox says so, and so does the daemon.
cd "$WORK"
fallocate -l "$(($(free) - 1000))K" small/filler
exits 1 harness shutdown 2>said
has "$(cat said)" "sandbox $BOX was not saved"
exits 1 wait "$DAEMON"
