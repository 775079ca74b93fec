# packages: e2b e2b-2.31
# E2B's SDKs, the newest and 2.31, in Python and in JavaScript. Each program gets the
# name of a running container. Others it makes from TEMPLATE, under gVisor.
echo 'backend = "gvisor"' >"$HARNESS_HOME/config.toml"
start_e2b
harness create "$BOX" --backend container --image debian --memory 256M >/dev/null
export TEMPLATE=debian
for set in e2b e2b-2.31; do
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
