# The store gives space back by itself when there is much to gain, and only then.
start_daemon
new_box "$BOX-big"
head -c 300000000 /dev/urandom >fs/root/big
echo commit >ctl
new_box
echo kept >fs/root/note
echo commit >ctl
packs() { du -sb "$HARNESS_HOME/store/packs" 2>/dev/null | cut -f1; }
before=$(packs)

echo fork "$BOX-small" >ctl
echo commit >"../$BOX-small/ctl"
printf 'rm --purge %s\nrm %s\n' "$BOX-small" "$BOX-big" >"$H/ctl"
sleep 7 # longer than the daemon waits before it looks
not grep -q 'collected garbage' "$HARNESS_HOME/daemon.log"

echo rm --purge "$BOX-big" >"$H/ctl"
eventually grep -q 'collected garbage' "$HARNESS_HOME/daemon.log"
((before - $(packs) > 280000000))
is "$(cat head/fs/root/note)" kept
echo check >"$H/ctl"
stop_daemon
