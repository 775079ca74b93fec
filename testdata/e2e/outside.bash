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
