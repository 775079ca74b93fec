# Docker and Podman run containers in a guest, with the guest's network and policy.
. "$E2E/outside.bash"
echo hello >page
serve open
serve closed
start_daemon
echo create "$BOX" "image='$TOOLS_IMAGE'" "net=host.internal:$open" >"$H/ctl"
cd "$H/$BOX"
guest 'mkdir -p /srv/tiny/bin /srv/tiny/www && cd /srv/tiny && cp /bin/busybox bin/ && busybox --install bin
	echo inside >www/page && tar -cf /srv/tiny.tar .'

# runs ENGINE PORT leaves a container that serves on that port of the guest.
runs() {
	guest "$1 import /srv/tiny.tar localhost/tiny" >/dev/null
	guest "$1 run -d --name web --memory 64m -p $2:80 localhost/tiny httpd -f -h /www" >/dev/null
	has "$(guest "$1 info")" overlay
	reaches "$@"
	has "$(guest "$1 exec web wget -qO- http://host.internal:$closed/page" 2>&1 || true)" refused
}
reaches() {
	is "$(guest "$1 exec web wget -qO- http://host.internal:$open/page")" hello
	gets 200 GET "/sandboxes/$BOX/port/$2/page"
	is "$(cat "$WORK/body")" inside
}

# survives ENGINE PORT: the container is part of a commit.
survives() {
	echo commit "with $1" >ctl
	guest "$1 kill web" >/dev/null
	echo checkout -f main >ctl
	reaches "$@"
}

echo commit no engine yet >ctl
echo branch bare >ctl
runs podman 8081
survives podman 8081

echo branch -f main bare >ctl
guest 'dockerd >/var/log/dockerd.log 2>&1 &'
eventually guest 'docker version >/dev/null 2>&1'
runs docker 8080
survives docker 8080
stop_daemon
