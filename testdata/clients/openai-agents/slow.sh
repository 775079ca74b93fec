# The OpenAI Agents SDK's E2B sandbox, on the template base.
# packages: openai-agents
echo 'backend = "gvisor"' >>"$HARNESS_HOME/config.toml"
start_e2b

# The first use imports the image, which can take longer than an SDK waits.
harness create first --image dev
harness rm first

"$PACKAGES/openai-agents/bin/python" -m pytest -q -p no:cacheprovider --basetemp "$WORK/pytest" "$HERE"
is "$(harness ls -q)" ''
