# smolagents runs an agent's code in the code interpreter.
# packages: smolagents
echo 'backend = "gvisor"' >>"$HARNESS_HOME/config.toml"
start_e2b

# The first use builds the template, which takes longer than an SDK waits.
harness create first --image code-interpreter-v1
harness rm first

"$PACKAGES/smolagents/bin/python" "$HERE/agent.py"
is "$(harness ls -q)" ''
