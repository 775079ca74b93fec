# Two hosts and an S3 server, for daemon-*.sh.
declare -A HOMES=([a]=$HARNESS_HOME [b]="$WORK/b's home") MOUNTS=([a]=$H [b]=$WORK/b) DAEMONS=()
HOST=a
mkdir -m 700 "${HOMES[b]}"
[ ! -f "$HARNESS_HOME/config.toml" ] || cp "$HARNESS_HOME/config.toml" "${HOMES[b]}"

# on a|b turns $H, harness, start_daemon and stop_daemon to that host.
on() {
	DAEMONS[$HOST]=${DAEMON-}
	HOST=$1 H=${MOUNTS[$1]} HARNESS_HOME=${HOMES[$1]} DAEMON=${DAEMONS[$1]-}
	cd "$WORK"
}

# s3 CURL-ARGUMENT… PATH
s3() { curl -fs --noproxy '*' --aws-sigv4 aws:amz:us-east-1:s3 -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" "${@:1:$#-1}" "$AWS_ENDPOINT_URL/${!#}"; }

s3_works() {
	s3 -X PUT -o /dev/null boxes || true
	s3 -X PUT -o /dev/null -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -d up boxes/up && [ "$(s3 boxes/up)" = up ]
}

# start_s3 comes before the daemons, which get its settings. It has the bucket "boxes".
start_s3() {
	bash "$E2E/../../mountd/rig/seaweedfs.sh" "$WORK/s3" &
	S3=$!
	eventually s3_started
	set -a
	. "$WORK/s3/env"
	set +a
	eventually s3_works
}
s3_started() { kill -0 "$S3" || fail "SeaweedFS did not start"; test -f "$WORK/s3/env"; }

kill_s3() {
	kill -KILL "$S3"
	wait "$S3" 2>/dev/null || true
	S3=
	for port in $(cat "$WORK/s3/ports"); do rm -f /tmp/seaweedfs-{master,volume,filer,s3}-grpc-"$port".sock; done
}

# The test's own cleaning up knows only of host a.
leave() {
	local code=$?
	[ -z "${S3-}" ] || kill_s3
	on b
	if ((code != 0)); then
		tail -v -n 20 "$HARNESS_HOME/daemon.log" >&9 || true
		kill -KILL "$DAEMON" 2>/dev/null || true
		for dir in "$H" "$HARNESS_HOME/vm"; do fusermount3 -uzq "$dir" || true; done
	fi
}
trap leave EXIT

# moved sent|fetched LEAST holds once the daemon has moved that many bytes.
moved() { (($(key "$1" "$H/ctl") >= $2)); }
