# In the image dev, with no network, a Python project and a Node project go through
# install, test, break, checkout and test again. $BOX is container or vm.
. "$E2E/container.bash"
mkdir -p "$HARNESS_HOME/harnesses"
echo 'command = ["sh"]' >"$HARNESS_HOME/harnesses/shell.toml"
start_daemon
options=()
if [ "$BOX" = container ]; then
	needs_root
	options=(--backend container)
fi

# An agent's sandbox has that image unasked.
cd "$PROJECTS"
is "$(harness agent shell -q --net none "${options[@]}" 'echo "$(id -un) in $PWD"')" 'root in /workspace'
cd "$H/$(harness current)"
is "$(key image)" dev

as() { harness exec -- setpriv --reuid "$1" --regid "$1" --init-groups env HOME=/home/user bash -ec "$2" </dev/null; }
root() { harness exec -- bash -ec "$1" </dev/null; }
test_python() { root 'cd python; .venv/bin/python -m pytest -q' 2>&1; }
test_node() { root 'cd node; npm test' 2>&1; }
passes() { local said; said=$("$1") || fail "$said"; has "$said" "$2"; }
fails() { local said; if said=$("$1"); then fail "it passed: $said"; fi; has "$said" "$2"; }

root 'cd python; python -m venv .venv; .venv/bin/pip install -q --no-index --find-links ../wheels pytest -e .'
has "$(root 'cd python; .venv/bin/python -c "import markupsafe._speedups as c; print(c.__file__)"')" .so
root 'cd node; npm ci --offline --no-audit --cache ../npm-cache'
passes test_python '78 passed'
passes test_node '# pass  153'
harness commit -m installed

root 'sed -i "s/return Markup(_escape_inner(s))/return Markup(s)/" python/src/markupsafe/__init__.py
	sed -i "s/argv._.push/argv._.unshift/" node/index.js'
fails test_python ' failed, '
fails test_node '# fail '
root 'rm -r python/.venv node/node_modules /usr/bin/python3* /usr/bin/node'

harness checkout main
passes test_python '78 passed'
passes test_node '# pass  153'

# The tools are there, and what people type first works.
root 'for tool in cc g++ make git rg jq patch less nano vi unzip xz wget ssh ip ss sudo mount; do command -v $tool; done' >/dev/null
is "$(root 'locale charmap; dpkg --audit')" UTF-8
# Debian has its own of both.
root 'pip install -q --no-index --find-links wheels pip==25.0 packaging==24.2'
has "$(root 'pip --version')" 'pip 25.0 from /usr/local/'
as user 'pip install -q --no-index --find-links wheels pytest; pytest --version'
root 'mkdir /tmp/addon; cd /tmp/addon
	echo "{\"name\": \"answer\", \"version\": \"1.0.0\", \"bin\": \"main.js\"}" >package.json
	echo "{\"targets\": [{\"target_name\": \"answer\", \"sources\": [\"answer.c\"]}]}" >binding.gyp
	printf "#include <node_api.h>\nNAPI_MODULE_INIT() { napi_create_int32(env, 42, &exports); return exports; }\n" >answer.c
	printf "#!/usr/bin/env node\nconsole.log(require(\"./build/Release/answer\"))\n" >main.js
	mkdir package; mv *.* package; tar czf answer.tgz package'
is "$(as user 'npm install -g --offline /tmp/addon/answer.tgz >&2; answer')" 42
as user 'ping -c 1 localhost' >/dev/null
# In a container, no program gains rights.
[ "$BOX" = container ] || is "$(as user 'sudo id -un' 2>&1)" root
[ "$BOX" = container ] || root 'truncate -s 8M /tmp/disk; losetup -f /tmp/disk; losetup -D'

# A server on localhost is reached, whichever address it took.
is "$(root 'node -e "
	const net = require(\"net\"), reach = host => new Promise(done => {
		const server = net.createServer(c => c.end()).listen(0, host, () =>
			net.connect(server.address().port, \"localhost\", () => { console.log(server.address().address); server.close(done) }).resume())
	})
	reach(\"localhost\").then(() => reach(\"::1\"))"' | xargs)" '127.0.0.1 ::1'

# A fork knows its own name.
harness fork twin
export HARNESS_SANDBOX=twin
is "$(root 'sudo true; python -c "
import socket
print(socket.getfqdn(), socket.gethostbyaddr(socket.gethostname())[0], socket.getfqdn(\"10.0.2.15\"))"' 2>&1)" 'twin twin twin'
stop_daemon
