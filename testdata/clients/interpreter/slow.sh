# e2b-code-interpreter runs cells in the built-in template, which wakes with its kernel running.
# packages: interpreter
echo 'backend = "gvisor"' >>"$HARNESS_HOME/config.toml"
# Else the first use would build it, which takes longer than an SDK waits.
harness setup code-interpreter-v1
start_e2b
is "$(harness images | grep -c '^code-interpreter-v1 ')" 2 # the built one, and the cache's
is "$(harness ls -q; harness ls -q --removed)" ""

"$PACKAGES/interpreter/bin/python" "$HERE/cells.py"
"$PACKAGES/interpreter/bin/python" "$HERE/memory.py"
cp "$HERE/cells.mjs" .
ln -s "$PACKAGES/interpreter/node_modules" .
node cells.mjs
