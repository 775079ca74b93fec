# packages: e2b e2b-2.31
# E2B's SDKs, the newest and 2.31, in Python and in JavaScript. Each program gets the
# name of a running container. Others it makes from TEMPLATE, under gVisor.
echo 'backend = "gvisor"' >"$HARNESS_HOME/config.toml"
start_daemon
has "$(harness token create --e2b 2>&1 >/dev/null)" listen_e2b
stop_daemon
start_e2b
is "$(harness token create --e2b 2>&1 >/dev/null)" ""
harness create "$BOX" --backend container --image debian --memory 256M >/dev/null
export TEMPLATE=debian
for set in e2b e2b-2.31; do
	# The older SDKs get URLs that end in a slash.
	[ $set = e2b ] || E2B_API_URL+=/ E2B_SANDBOX_URL+=/
	for program in "$HERE"/*.py; do
		"$PACKAGES/$set/bin/python" "$program" "$BOX" || fail "${program##*/} failed with $set"
	done
	# Node looks for packages beside a program.
	mkdir "$set"
	ln -s "$PACKAGES/$set/node_modules" "$set"
	cp "$HERE"/*.mjs "$set"
	for program in "$set"/*.mjs; do
		node "$program" "$BOX" || fail "$program failed"
	done
done
is "$(harness ls -q)" "$BOX"
