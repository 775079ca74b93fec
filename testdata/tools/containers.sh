# The engine that $BOX names, docker or podman, runs a container with the guest's
# network and policy.
. "$E2E/outside.bash"
echo hello >page
serve open
serve closed
start_daemon
echo create "$BOX" "image='$TOOLS_IMAGE'" "net=host.internal:$open" >"$H/ctl"
cd "$H/$BOX"
guest 'mkdir -p /srv/tiny/bin /srv/tiny/www && cd /srv/tiny && cp /bin/busybox bin/ && busybox --install bin
	echo inside >www/page && tar -cf /srv/tiny.tar .'

if [ "$BOX" = docker ]; then
	# Left to dockerd, containerd gets 15 s to start, which emulation may not meet.
	guest 'containerd >/var/log/containerd.log 2>&1 &'
	eventually guest 'test -S /run/containerd/containerd.sock'
	guest 'dockerd --containerd /run/containerd/containerd.sock >/var/log/dockerd.log 2>&1 &'
	eventually guest 'grep -qs "API listen on" /var/log/dockerd.log'
fi
engine() { guest "$BOX $*"; }
fetch() { engine exec web wget -qO- "http://host.internal:$1/page"; }
reaches_out_and_is_reached() {
	is "$(fetch "$open")" hello
	gets 200 GET "/sandboxes/$BOX/port/8080/page"
	is "$(cat "$WORK/body")" inside
}

engine import /srv/tiny.tar localhost/tiny >/dev/null
engine run -d --name web --memory 64m -p 8080:80 localhost/tiny httpd -f -h /www >/dev/null
has "$(engine exec web grep "' / '" /proc/mounts)" overlay
reaches_out_and_is_reached
has "$(fetch "$closed" 2>&1 || true)" refused

# The container is part of a commit.
echo commit running >ctl
engine kill web >/dev/null
echo checkout -f main >ctl
reaches_out_and_is_reached
stop_daemon
