# What a later request asks of an agent's sandbox is done or refused, and a reader misses no event.
. "$E2E/outside.bash"
mkdir "$HARNESS_HOME/harnesses"
echo 'command = ["sh"]' >"$HARNESS_HOME/harnesses/shell.toml"
echo "net = 'model.invalid'" >>"$HARNESS_HOME/config.toml"
start_daemon
new_box "$BOX"
cd "$WORK"

is "$(HARNESS_SANDBOX='' harness agent shell -q -s "$BOX" --net none hostname)" "$BOX"
is "$(key net "$H/$BOX/ctl")" none

gets 400 POST /v1/workspaces -d '{"harness": "shell", "sandbox": {"image": "busybox", "agent": {"security_policy": {"approval": "ask"}}}}'
says sandbox.agent

curl -sN "${CURL[@]}" -H 'Last-Event-ID: 1000' "$URL/v1/workspaces/$BOX/events" >stream &
eventually grep -q turn.ended stream
kill $!
stop_daemon
