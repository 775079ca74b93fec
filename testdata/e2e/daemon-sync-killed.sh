# A sync that is killed, in either direction, leaves no litter and no false conflict.
mkdir project
fill() { for name in $(seq 100 179); do echo "$1" >"$name"; done; }
in_guest() { harness exec -- sh -c "$1" </dev/null; }
contents() { (cd "$1" && ls -A | wc -l && cat ./* | sort -u) | xargs; }
# kill_when FILE TEXT kills the daemon in a sync, once the file holds the text.
kill_when() {
	echo sync >"$H/$BOX/ctl" &
	until holds "$1" "$2"; do kill -0 $! || holds "$1" "$2"; done
	stop_daemon KILL
	wait $! || true
	start_daemon
}
(cd project && fill first)
start_daemon
harness create "$BOX" --image busybox --memory 256M --disk 1G --net none --workspace project >/dev/null

in_guest 'for name in *; do echo second >$name; done'
kill_when project/110 second
in_guest 'for name in *; do echo third >$name; done'
harness sync -q >/dev/null
is "$(contents project)" '80 third'

(cd project && fill fourth)
kill_when "$H/$BOX/fs/workspace/110" fourth
in_guest 'for name in *; do echo fifth >>$name; done'
harness sync -q >/dev/null
is "$(contents project), $(contents "$H/$BOX/fs/workspace")" '80 fifth fourth, 80 fifth fourth'
stop_daemon
