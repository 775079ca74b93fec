# However a daemon ends, its containers leave nothing on the host, and keep their disks.
. "$E2E/container.bash"
echo "container_runtime = 'runc'" >>"$HARNESS_HOME/config.toml"
start_daemon
needs_root
new_box "$BOX" backend=container net=none
echo unsynced >fs/root/note
start_job waiting 'sleep 600'
remember_holdings
stop_daemon
released
start_daemon
cd "$H/$BOX"
is "$(cat fs/root/note)" unsynced
not holds jobs/waiting/status running

# It is killed among writes, commits and the use of a share, and then with its supervisor.
mkdir "$WORK/data"
echo share "$WORK/data" /data >ctl
for victims in daemon both; do
	guest "echo $victims | dd of=/root/note conv=fsync 2>/dev/null"
	start_job "disk-$victims" 'while :; do dd if=/dev/urandom of=/root/load bs=1M count=2 conv=fsync; echo >>/root/rounds; done'
	start_job "share-$victims" 'while :; do date >/data/now; done'
	eventually test -s fs/root/rounds
	echo commit "$victims" >ctl
	(while echo commit >ctl; do :; done) 2>/dev/null &
	remember_holdings
	cd "$WORK"
	kill -KILL "$DAEMON" $([ $victims = daemon ] || pgrep -P "$DAEMON" -f -- --supervise-container)
	wait "$DAEMON" 2>/dev/null || true
	[ $victims = both ] || eventually released
	start_daemon
	cd "$H/$BOX"
	is "$(guest 'cat /root/note; rm -f /root/rounds')" $victims
	has "$(cat log)" "$victims"
	eventually released
done
echo copied >"$WORK/copied"
harness cp "$WORK/copied" "$BOX:/root/copied"
cd "$WORK"
stop_daemon KILL
start_daemon
is "$(cat "$H/$BOX/fs/root/copied")" copied
echo check >"$H/ctl"
stop_daemon

echo "backend = 'container'" >"$HARNESS_HOME/config.toml"
has "$(harness doctor 2>&1 || true)" "can't be the default"
