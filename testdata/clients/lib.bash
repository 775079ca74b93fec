# Read after ../e2e/lib.bash, before each NAME/test.sh, which make test runs, and each
# NAME/slow.sh, which make test-clients adds. A script runs in a network namespace
# that has only loopback, so the images that it names must be in the cache. It has:
#   $HERE           its own folder
#   $PACKAGES/NAME  what .ci/packages installs, for each NAME on its line "# packages: NAME…"
# It starts its own daemon, which is stopped for it.
ip link set lo up
is "$(ip -oneline address | awk '{ print $2 }' | sort -u)" lo
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY "${!E2B_@}"
export PYTHONDONTWRITEBYTECODE=1
trap '! kill -0 "${DAEMON:-none}" 2>/dev/null || stop_daemon' EXIT

# start_e2b [FLAG…] starts a daemon, and points E2B's SDKs at it.
start_e2b() {
	start_daemon --listen-e2b 127.0.0.1:7071 "$@"
	E2B_API_KEY=$(harness token create --e2b)
	export E2B_API_KEY E2B_API_URL=http://127.0.0.1:7071 E2B_SANDBOX_URL=http://127.0.0.1:7071
}
