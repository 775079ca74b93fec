# For the scripts whose guests use the network. They reach nothing but servers
# that the script runs on loopback, which a guest knows as host.internal.
. "$E2E/api.bash"
ln -s "$HARNESS_HOME/daemon.sock" "$WORK/socket"
URL=http://harness CURL=(--unix-socket "$WORK/socket")

# serve VARIABLE [CERT KEY TOKEN] serves $WORK, and sets the variable to the port.
serve() {
	(cd "$WORK" && exec python3 "$E2E/outside-server.py" "$WORK/$1.port" "${@:2}") &
	eventually test -s "$WORK/$1.port"
	read -r "$1" <"$WORK/$1.port"
}

# serve_proxy FROM=TO… sets $PROXY to the URL of a proxy that logs to proxy.log.
# Name its hosts like mirror-.test: with that dash, the daemon never asks DNS.
serve_proxy() {
	python3 "$E2E/outside-proxy.py" "$WORK/proxy.port" clerk:swordfish "$@" >"$WORK/proxy.log" &
	eventually test -s "$WORK/proxy.port"
	PROXY=http://clerk:swordfish@127.0.0.1:$(cat "$WORK/proxy.port")
}

# start_proxied_daemon is start_daemon behind that proxy alone.
start_proxied_daemon() { HTTP_PROXY=$PROXY HTTPS_PROXY=$PROXY NO_PROXY=${1:-} no_proxy= start_daemon; }

# certify NAME writes cert.pem and key.pem.
certify() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj "/CN=$1" \
		-addext "subjectAltName=DNS:$1" -keyout "$WORK/key.pem" -out "$WORK/cert.pem" 2>/dev/null
}

# commit_file REPO TEXT commits that as its file named file.
commit_file() {
	echo "$2" >"$1/file"
	git -C "$1" add file
	git -C "$1" -c user.name=test -c user.email=test@localhost commit -qm "$2"
}
