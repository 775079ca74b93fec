# QEMU is upgraded under a daemon, one of whose sandboxes runs and one is paused.
fill_cache kernel13 busybox
install_new
start_service
new_box paused
guest 'echo kept >/root/note'
echo pause >ctl
new_box running
start_counter
read -r counter _ < <(count)

step "upgrading QEMU"
install_debs /backports/*.deb
has "$(qemu-system-x86_64 -version)" 'version 11.'

step "a running sandbox runs on, and its commits are of the old QEMU"
is "$(count)" "$counter 2"
guest 'echo kept >/root/note'
echo commit >ctl
refused ctl "fork twin" "not supported" "qemu 10."
is "$(count)" "$counter 3"

step "a paused sandbox says why it can't resume, and boots with all its files"
cd "$H/paused"
refused ctl resume "not supported" "stop and start"
has "$(cat err)" "qemu 11."
printf '%s\n' stop start commit "checkout HEAD" >ctl
is "$(guest 'cat /root/note')" kept
cd /
harness rm paused running
systemctl stop harness

as_alice quick-start
