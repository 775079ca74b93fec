# e2b-code-interpreter runs cells in the built-in template, which wakes with its kernel running.
# packages: interpreter
echo 'backend = "gvisor"' >>"$HARNESS_HOME/config.toml"
start_e2b

# The first use builds it, which takes longer than an SDK waits.
harness create first --image code-interpreter-v1
has "$(harness images)" code-interpreter-v1
harness rm first

"$PACKAGES/interpreter/bin/python" "$HERE/cells.py"
"$PACKAGES/interpreter/bin/python" "$HERE/memory.py"
cp "$HERE/cells.mjs" .
ln -s "$PACKAGES/interpreter/node_modules" .
node cells.mjs
