# packages: harnessbox
# HarnessBox, under gVisor. It is not in make test, since it needs Python 3.12.
. "$E2E/outside.bash"
serve forge
python3 "$E2E/../agents/model.py" "$WORK/model" &
eventually test -s model
MODEL=http://host.internal:$(cat model) REMOTE=http://host.internal:$forge/git/app.git
export MODEL REMOTE
git init -q -b main seed
commit_file seed broken
git clone -q --bare seed git/app.git
git -C git/app.git config http.receivepack true

mkdir "$HARNESS_HOME/harnesses"
cp "$E2E/scripted-agent.toml" "$HARNESS_HOME/harnesses/scripted.toml"
printf '%s\n' "backend = 'gvisor'" "net = 'host.internal:$forge,${MODEL#http://}'" >"$HARNESS_HOME/config.toml"
start_e2b --listen 127.0.0.1:7070
python=$PACKAGES/harnessbox/bin/python

"$python" "$HERE/workspaces.py" http://127.0.0.1:7070 "$(harness token create)"
is "$(git -C git/app.git show main:file oslo:file | xargs)" 'broken fixed'

# The template claude, as docs/clients.md builds it, but from the package at hand.
mkdir template
cp "$PACKAGES/harnessbox/node_modules/@anthropic-ai/claude-code-linux-x64/claude" template
printf '%s\n' 'FROM dev' 'COPY claude /usr/local/bin/' 'USER user' >template/Dockerfile
harness build -t claude template
"$python" "$HERE/quick_start.py"
is "$(git -C git/app.git show main:file)" mended
is "$(harness ls -q)" ''
