# What Tangle's bodies do in a real guest. The package view/api tests the shapes.
. "$E2E/outside.bash"
mkdir "$HARNESS_HOME/harnesses"
echo 'command = ["cat"]' >"$HARNESS_HOME/harnesses/parrot.toml"
start_daemon
new_box "$BOX" backend=container net=none

gets 200 POST /api/sandbox/secrets -d '{"env_json": {"ANTHROPIC_API_KEY": "sk-real", "ANTHROPIC_BASE_URL": "https://model.test"}}'
gets 200 POST /api/sandbox/exec -d '{"command": "echo $ANTHROPIC_BASE_URL $A $ANTHROPIC_API_KEY", "session_id": "s", "env_json": "{\"A\": \"b\"}"}'
has "$(field .stdout)" 'https://model.test b harness_secret_'
gets 200 DELETE /api/sandbox/secrets
is "$(guest 'echo "$ANTHROPIC_BASE_URL$ANTHROPIC_API_KEY"')" ''

gets 202 POST /api/sandbox/prompt -d '{"message": "hello", "session_id": "s", "backend_type": "parrot", "context_json": "{\"pr\": 4}"}'
is "$(cat agents/s/reply)" $'hello\n\nContext: {"pr": 4}'

guest 'mkdir /www; echo front >/www/index.html; httpd -p 80 -h /www'
for path in 80 80/; do
	gets 200 GET "/api/sandbox/port/$path"
	is "$(cat "$WORK/body")" front
done

# A key for one user admits no other, also once the guest has lost that user.
ssh-keygen -q -t ed25519 -N '' -f "$WORK/id"
register() { gets 200 POST /api/sandbox/ssh -d "$(jq -n --arg user "$1" --rawfile key "$WORK/id.pub" '{username: $user, public_key: $key}')"; }
log_in() {
	ssh -F none -q -i "$WORK/id" -o BatchMode=yes -o IdentitiesOnly=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null \
		-o "ProxyCommand=harness ssh --stdio $BOX" "$1@$BOX" id -u </dev/null
}
register agent
is "$(field .username) $(log_in agent)" 'root 0'
has "$(field .note)" 'logs in as root'
guest 'cp /etc/passwd /root; echo agent:x:1234:1234::/tmp:/bin/sh >>/etc/passwd'
register agent
is "$(field .username) $(log_in agent)" 'agent 1234'
exits 255 log_in root
exits 255 log_in absent
guest 'cp /root/passwd /etc'
exits 255 log_in agent
