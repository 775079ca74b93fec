# The tree over 9P, read by diod's tools. TestV9FS writes to it too.
socket=$WORK/9p
start_daemon --listen-9p "$socket"
is "$(stat -c %a "$socket")" 600
new_box
guest 'seq 200000 >numbers; mkdir many; cd many; seq 500 | xargs touch'
echo 'echo printed' >exec
echo commit first >ctl
id=$(cat head/id)

# reads SERVER ANAME
reads() {
	local server=(-s "$1" -a "$2" -t $((120 * SLOW)))
	is "$(diodls "${server[@]}" / | sort | xargs)" "README ctl $BOX err"
	has "$(diodcat "${server[@]}" ctl)" "sandboxes 1"
	is "$(diodcat "${server[@]}" "$BOX/exec" "$BOX/commits/.$id/message" | xargs)" "printed first"
	for root in fs "commits/.$id/fs"; do
		cmp <(diodcat "${server[@]}" "$BOX/$root/root/numbers") <(seq 200000)
		is "$(diodls "${server[@]}" "$BOX/$root/root/many" | sort -n)" "$(seq 500)"
	done
	not diodcat "${server[@]}" "$BOX/commits/$id/message" 2>/dev/null # they follow no links
	has "$(diodcat "${server[@]}" "$BOX/fs/absent" 2>&1 || true)" "No such file or directory"
}
reads "$socket" /

# The socket is taken, and no file is ever replaced by one.
second() { HARNESS_HOME=$WORK/second harness mount --no-mount --listen-9p "$1" 2>&1 || true; }
has "$(second "$socket")" "listens on $socket already"
echo precious >"$WORK/file"
has "$(second "$WORK/file")" "is no socket"
is "$(cat "$WORK/file")" precious
stop_daemon
not test -e "$socket"

# A bare port is on loopback, and needs the token.
port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
harness mount --no-mount --listen-9p "$port" </dev/null >>"$HARNESS_HOME/daemon.log" 2>&1 &
DAEMON=$!
eventually grep -q " 0100007F:$(printf %04X "$port") 00000000:0000 0A " /proc/net/tcp
token=$(cat "$HARNESS_HOME/9p-token")
is "$(stat -c %a "$HARNESS_HOME/9p-token")" 600
for wrong in / "${token%?}" "${token}x"; do
	has "$(diodcat -s "127.0.0.1:$port" -a "$wrong" ctl 2>&1 || true)" "Permission denied"
done
reads "127.0.0.1:$port" "$token"
not mountpoint -q "$H"
stop_daemon
not grep -qF "$token" "$HARNESS_HOME/daemon.log"
