# A remote's branch has one workspace, whose token is a secret, and which pushes when it is removed.
. "$E2E/outside.bash"
token=$(openssl rand -hex 20)
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=host.internal \
	-addext subjectAltName=DNS:host.internal -keyout key.pem -out cert.pem 2>/dev/null
serve forge cert.pem key.pem "$token"
echo "net = 'host.internal:$forge'" >>"$HARNESS_HOME/config.toml"
mkdir "$HARNESS_HOME/harnesses"
echo 'command = ["sh"]' >"$HARNESS_HOME/harnesses/shell.toml"
SSL_CERT_FILE=$WORK/cert.pem start_daemon
git init -q -b trunk seed
git -C seed -c user.name=test -c user.email=test@localhost commit -q --allow-empty -m first
git clone -q --bare seed git/app.git

# workspace REPOSITORY [MORE-FIELDS [NET]]
workspace() {
	gets 201 POST /v1/workspaces -d '{"harness": "shell", "sandbox": {"backend": "'"${BACKEND:-}"'", "net": "'"${3:-}"'"}, '"${2:-}"'
		"git": {"repo_url": "https://host.internal:'"$forge/git/$1"'", "branch": "work", "base_branch": "trunk", "clone_depth": 1,
			"commit_on_exit": true, "commit_message": "The agent was here", "auth_token": "'"$token"'"}}'
}
workspace app.git
id=$(field .workspace_id)
is "$(field '.harness, .branch, .state' | xargs)" 'shell work running'
gets 200 POST "/v1/workspaces/$id/prompt" -d '{"prompt": "echo done | tee result; echo $GIT_AUTH_TOKEN", "stream": false}'
has "$(field .text)" $'done\nharness_secret_'

# A harness that has no hook cannot follow the policy of a later request.
workspace app '"security_policy": {"denied_tools": ["Bash"]},' "host.internal:$forge,model.invalid"
is "$(field .workspace_id)" "$id"
has "$(key net "$H/$(field .name)/ctl")" model.invalid
gets 422 POST "/v1/workspaces/$id/prompt" -d '{"prompt": "true", "stream": false}'
says 'no hook'
gets 200 GET /v1/workspaces
is "$(field length)" 1

# A branch that the agent left is pushed too, with the token.
harness exec "$(field '.[0].name')" -- sh -ec 'git branch aside "$(git commit-tree -p HEAD -m aside HEAD^{tree})"' </dev/null
gets 200 DELETE "/v1/workspaces/$id"
is "$(git -C git/app.git log -1 --format=%s aside)" aside
is "$(git -C git/app.git log -1 --format=%s work) $(git -C git/app.git show work:result)" 'The agent was here done'
stop_daemon
