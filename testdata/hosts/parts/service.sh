# The released .deb runs as a service, and is upgraded under a running sandbox.
fill_cache kernel busybox
install_debs /opt/released.deb
not systemctl is-active -q harness
start_service
step "the released service runs"
new_box
start_counter
read -r counter _ < <(count)
echo kept >fs/root/note
echo commit released >ctl
start_job waiting 'until [ -e /run/go ]; do sleep 1; done; echo went on'
old=$(daemon_pid)
cd /

step "upgrading"
dpkg --compare-versions "$(dpkg-deb -f /opt/new.deb Version)" gt "$(dpkg-deb -f /opt/released.deb Version)"
install_debs /opt/new.deb
eventually test -f "$H/$BOX/ctl"
not test "$(daemon_pid)" = "$old"
cmp "/proc/$(daemon_pid)/exe" /usr/bin/harness
is "$(dpkg --verify harness)" ""

step "the sandbox goes on, with its memory, its job and its kernel's modules"
cd "$H/$BOX"
is "$(count)" "$counter 2"
guest 'touch /run/go && modprobe overlay'
eventually holds jobs/waiting/stdout 'went on'
printf '%s\n' "commit upgraded" "checkout HEAD~1" >ctl
is "$(count) $(cat fs/root/note)" "$counter 2 kept"

step "removing the package stops the service, and keeps the sandboxes"
cd /
dpkg --remove harness >/dev/null
not systemctl is-active -q harness
not mountpoint -q /harness
not pgrep qemu-system
install_new
start_service
cd "$H/$BOX"
is "$(count)" "$counter 3"
cd /
harness rm "$BOX"
systemctl stop harness
