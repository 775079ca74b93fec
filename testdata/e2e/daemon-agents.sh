# The daemon's side of agents, with one that is a shell script. make test-agents runs the real ones.
. "$E2E/outside.bash"
mkdir "$HARNESS_HOME/harnesses"
cp "$E2E/scripted-agent.toml" "$HARNESS_HOME/harnesses/scripted.toml"
echo "net = 'none'" >>"$HARNESS_HOME/config.toml"
start_daemon
new_box "$BOX" harness=scripted "'deny-command=touch banned'"
is "$(key idle)" 10m

# asks SESSION PROMPT REPLY, and fails SESSION PROMPT CAUSE
asks() {
	printf '%s\n' "$2" >"agents/$1/prompt"
	is "$(cat "agents/$1/reply") $(cat "agents/$1/status")" "$3 idle"
}
fails() {
	printf '%s\n' "$2" >"agents/$1/prompt"
	cat "agents/$1/reply" >/dev/null
	has "$(cat "agents/$1/status")" "$3"
	is "$(jq -r .type "agents/$1/events" | tail -n 2 | xargs)" 'error turn.ended'
}
in_status() { [[ $(cat "agents/$1/status") == "$2"* ]]; }
called() { grep -q "$2" "agents/$1/events"; }
prompts() { jq -r 'select(.type == "turn.started").message.content[0].text // empty' "agents/$1/events" | paste -sd,; }

# A prompt without its key fails in the write. A key without hosts gets the harness's.
mkdir agents/a
not echo echo one >agents/a/prompt 2>/dev/null
has "$(cat agents/a/err)" SCRIPTED_KEY
gets 422 POST "/v1/workspaces/$BOX/prompt" -d '{"prompt": "true"}'
says SCRIPTED_KEY
echo sk-real-value >secrets/SCRIPTED_KEY
asks a 'echo one | tee /root/file' one
is "$(key secret)" 'SCRIPTED_KEY model.invalid'
has "$(head -n 1 log)" 'agent a, turn 2: echo one'
first=$(cat head/id)
is "$(tail -n 1 agents/a/events | jq -r .message.commit)" "$first"
asks a 'echo two | tee /root/file' 'one two'
is "$(tail -n 1 agents/a/events | jq .message.cost_usd)" 1
before=$(tail -n 1 agents/a/events | jq .message.sequence)

# Files and conversation go back together, and into a fork. The sequence does not.
echo checkout "$first" >ctl
is "$(cat fs/root/file agents/a/reply | xargs) / $(prompts a)" 'one one / echo one | tee /root/file'
echo fork "$BOX-twin" >ctl
asks a 'echo three' 'one three'
(($(jq -s '[.[] | select(.type == "turn.started")][-1].message.sequence' agents/a/events) > before))
(cd "../$BOX-twin" && asks a 'echo other' 'one other')
echo rm "$BOX-twin" >"$H/ctl"

# Two sessions run side by side, and a turn that a commit caught goes on from there.
echo session b >ctl
echo 'until [ -e /root/go ]; do sleep 0.2; done; echo late' >agents/b/prompt
eventually called b tool_call
not echo true >agents/b/prompt 2>/dev/null
has "$(cat agents/b/err)" 'in a turn'
not rmdir agents/b 2>/dev/null
asks a 'echo four' 'one three four'
last=$(tail -n 1 agents/a/events | jq .message.sequence)
touch fs/root/go
is "$(cat agents/b/reply)" late
echo checkout HEAD~1 >ctl
is "$(cat agents/b/status)" running

# So does one that a restart caught, and a reader goes on from the event it had.
stop_daemon
start_daemon
cd "$H/$BOX"
touch fs/root/go
is "$(cat agents/b/reply) $(grep -c '"item.started".*"tool_call"' agents/b/events)" 'late 1'
curl -sN "${CURL[@]}" -H "Last-Event-ID: $last" "$URL/v1/workspaces/$BOX/events" >"$WORK/stream" &
streamed() { [ "$(grep -c '"turn.ended".*"late"' "$WORK/stream")" = 2 ]; }
eventually streamed
kill $!
sed -n 's/^id: //p' "$WORK/stream" | sort -ncu
is "$(sed -n '0,/^id: /s/^id: //p' "$WORK/stream")" $((last + 1))

# The policy, the guards and the user all refuse calls, and so does a hook that gets no answer.
mkdir agents/c
asks c $'touch banned\nprintenv\necho $SCRIPTED_KEY | cut -c 1-14' 'refused refused harness_secret'
not test -e fs/root/banned
echo agent approval=ask >ctl
mkdir agents/d
printf 'touch /root/no\ntouch /root/yes; echo yes\n' >agents/d/prompt
eventually in_status d waiting
echo deny >agents/d/ctl
eventually in_status d waiting
answer='{"behavior": "allow", "request_id": "'$(cut -d ' ' -f 2 agents/d/status)'"}'
has "$(guest "wget -O- --post-data '$answer' \$HARNESS_URL/v1/workspaces/self/permission 2>&1; true")" 403
gets 200 POST "/v1/workspaces/$BOX/permission" -d "$answer"
gets 404 POST "/v1/workspaces/$BOX/permission" -d "$answer"
is "$(cat agents/d/reply)" 'refused yes'
test -e fs/root/yes
not test -e fs/root/no
echo agent approval=auto >ctl
exits 2 guest 'sed "1s|/agents/d/|/agents/none/|" /var/lib/harness/agents/d/hook >/tmp/hook; echo {} | sh /tmp/hook 2>/dev/null'

# Whatever goes wrong ends the turn.
fails d 'kill -9 $$' 'signal 9'
fails d 'echo rubbish >&3; sleep 600' 'no JSON object'
echo set max_turns=1 timeout=10m >agents/d/ctl
fails d $'true\ntrue' max_turns
echo set timeout=1s >agents/d/ctl
fails d 'sleep 600' 'out of time'
echo 'sleep 600' >agents/c/prompt
echo cancel >agents/c/ctl
cat agents/c/reply >/dev/null
has "$(cat agents/c/status)" cancelled
refused agents/c/ctl 'set harness=codex' 'Invalid argument' 'a session of its own'
refused ctl 'agent harness=eliza' 'not supported' scripted
refused ctl 'agent guards=dogs' 'Invalid argument' dotenv
rmdir agents/c

# Over HTTP. A prompt wakes a paused sandbox.
echo pause >ctl
gets 200 POST "/v1/workspaces/$BOX/prompt" -d '{"prompt": "echo $model", "model": "small", "conversation_id": "web"}'
is "$(header Content-Type) $(grep . "$WORK/body" | tail -n 1)" 'text/event-stream data: [DONE]'
is "$(sed -n 's/^data: {/{/p' "$WORK/body" | jq -r .type | uniq | xargs)" \
	'session.started turn.started item.started item.completed item.started item.delta item.completed turn.ended'
gets 202 POST /api/sandbox/task -d '{"prompt": "echo task", "session_id": "web", "max_turns": 3}'
is "$(field '.accepted, .session_id' | xargs) $(cat agents/web/reply)" 'true web small task'
gets 200 POST "/v1/workspaces/$BOX/prompt" -d '{"prompt": "true", "harness": "eliza"}'
has "$(grep '"type":"error"' "$WORK/body")" 'no harness \"eliza\"'
gets 200 GET /api/capabilities
has "$(field '.harnesses[].id')" scripted
cd "$WORK"
echo rm "$BOX" >"$H/ctl"

gets 201 POST /v1/workspaces -d '{"harness": "scripted", "system_prompt": "terse", "setup_script": "echo ready >/root/set",
	"env_vars": {"SCRIPTED_KEY": "sk-real-value"}, "security_policy": {"credential_guards": false},
	"sandbox": {"image": "busybox", "memory": "256M", "disk": "1G"}}'
id=$(field .workspace_id)
gets 200 POST "/v1/workspaces/$id/prompt" -d '{"stream": false, "conversation_id": "e",
	"prompt": "cat /root/set /var/lib/harness/agents/e/AGENTS.md\nenv >/dev/null && echo $SCRIPTED_KEY | cut -c 1-14"}'
is "$(field .text)" 'ready terse harness_secret'
gets 200 DELETE "/v1/workspaces/$id"

# One line, from a repository. Its branch has one sandbox.
git init -q repo
echo broken >repo/code
mkdir repo/deep
cd repo/deep
agent() { harness agent scripted --image busybox --memory 256M --disk 1G "$@" 2>"$WORK/said"; }
exits 1 agent true
has "$(cat "$WORK/said")" SCRIPTED_KEY
is "$(SCRIPTED_KEY=sk-real-value agent 'cat code; echo fixed >code')" broken
is "$(echo y | agent --approval ask 'cat code')" 'broken fixed'
has "$(cat "$WORK/said")" 'allow Bash {"command":"cat code"}?'
is "$(harness ls -q | wc -l) $(harness sessions -q) $(harness sessions scripted -q | xargs)" '1 scripted broken broken fixed'
harness sync -q >/dev/null
is "$(cat ../code)" fixed

# A daemon that is killed loses the agent, and says so.
cd "$H/$(harness current)"
echo 'sleep 600' >agents/scripted/prompt
eventually in_status scripted waiting
stop_daemon KILL
start_daemon
cd "$H/$(harness current)"
cat agents/scripted/reply >/dev/null
has "$(cat agents/scripted/status)" lost
stop_daemon
