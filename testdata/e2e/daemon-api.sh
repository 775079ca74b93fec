# The API over TLS: tokens, limits, and a daemon that yields.
. "$E2E/api.bash"
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=harness \
	-addext subjectAltName=IP:127.0.0.1 -keyout "$HARNESS_HOME/key.pem" -out "$HARNESS_HOME/cert.pem" 2>/dev/null
cat >>"$HARNESS_HOME/config.toml" <<-'END'
	listen = "127.0.0.1:0"
	tls_cert = "cert.pem"
	tls_key = "key.pem"
	[limits]
	body = "2K"
	upload = "1M"
	sandboxes = 2
	memory = "300M"
END
ln -s "$HARNESS_HOME/daemon.sock" socket
locally() { URL=http://harness CURL=(--unix-socket socket); }
# bearing TOKEN
bearing() {
	URL=$(sed -n 's/.* url=//p' "$HARNESS_HOME/daemon.log" | tail -n 1)
	CURL=(--cacert "$HARNESS_HOME/cert.pem" -H "Authorization: Bearer $1")
}

# The CLI starts a daemon, which gives way to one that mounts.
harness ls
has "$(cat "$HARNESS_HOME/lock")" "started on demand"
locally
gets 201 POST /tokens -d '{"name": "admin"}'
admin=$(field .token) admin_id=$(field .id)
ninep=127.0.0.1:$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
start_daemon --listen-9p "$ninep"
gets 200 GET /health
has "$(harness mount "$WORK/second" 2>&1 || true)" "another daemon (pid $DAEMON,"

bearing "${admin}x"
gets 200 GET /health
gets 401 GET /sandboxes
bearing "$admin"
has "$URL" https://127.0.0.1:
gets 201 POST /tokens -d '{"read_only": true}'
reader=$(field .token)
gets 200 GET /tokens
is "$(field 'map(.read_only, .token) | tojson')" '[false,null,true,null]'
has "$(diodcat -s "$ninep" -a "$admin" ctl)" "sandboxes 0"
has "$(diodcat -s "$ninep" -a "$reader" ctl 2>&1 || true)" "Permission denied"

box=/sandboxes/$BOX
gets 201 POST /sandboxes -d '{"name": "'"$BOX"'", "image": "busybox", "memory": "256M", "disk": "1G"}'
gets 429 POST $box/forks
says "of the 300M allowed"
gets 200 POST $box/ctl -d pause
gets 201 POST $box/forks -d '{"name": "second"}'
gets 429 POST /sandboxes
says "allows 2 sandboxes"
gets 429 POST $box/exec -d '{"command": "true"}'
gets 409 POST /api/sandbox/stop
gets 200 DELETE $box
gets 200 POST /api/sandbox/exec -d '{"command": "echo private output", "env": {"KEY": "private value"}}'

# Whether or not its length is known at first, too much changes nothing.
head -c 1048577 /dev/zero >large
gets 201 PUT /sandboxes/second/files/data/file -d old
for length in "X-Length: known" "Transfer-Encoding: chunked"; do
	gets 413 PUT /sandboxes/second/files/data/file -T large -H "$length"
	says limits.upload
	gets 413 POST /sandboxes/second/snapshots -d '{"message": "'"$(printf %3000s)"'"}' -H "$length"
	says limits.body
done
is "$(ls -A "$H/second/fs/data") $(cat "$H/second/fs/data/file")" "file old"
gets 200 DELETE /sandboxes/second

gets 200 DELETE "/tokens/$admin_id"
gets 401 GET /sandboxes
has "$(diodcat -s "$ninep" -a "$admin" ctl 2>&1 || true)" "Permission denied"
not grep -qF -e "$admin" -e "$reader" -e private "$HARNESS_HOME/daemon.log" "$HARNESS_HOME/tokens.json"

locally
gets 200 POST /shutdown
wait "$DAEMON"
not test -e "$HARNESS_HOME/daemon.sock"
