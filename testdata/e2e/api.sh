# The routes, with curl over the daemon's socket, beside the tree.
. "$E2E/api.bash"
ln -s "$HARNESS_HOME/daemon.sock" socket
URL=http://harness CURL=(--unix-socket socket)
box=/sandboxes/$BOX

# A new daemon is not ready until its trial boots are over.
eventually curl -sf --noproxy '*' "${CURL[@]}" -o /dev/null "$URL/readyz"
gets 200 GET /readyz
gets 200 GET /api/capabilities
is "$(field '[.capabilities[].id] | index("exec") != null')" true
gets 422 POST /sandboxes -d '{"capabilities_json": "[\"telepathy\"]"}'
says telepathy
gets 422 POST /sandboxes -d '{"metadata_json": "{\"runtime_backend\": \"tee\"}"}'
says tee
gets 201 POST /sandboxes -d '{"name": "'"$BOX"'", "image": "busybox", "memory": "256M", "disk_gb": 1,
	"capabilities_json": "[\"exec\", \"files\"]"}'
is "$(field '[.status, .state, .memory, .branch] | join(" ")')" "ready running 268435456 main"
id=$(field .id)
is "$id" "$(key id "$H/$BOX/ctl")"
gets 409 POST /sandboxes -d '{"name": "'"$BOX"'"}'
is "$(field .code)" EEXIST

# Commands.
gets 200 POST "/sandboxes/$id/exec" -d '{"command": "cat; pwd; echo \"$A\" $SIDECAR_CAPABILITIES >&2; exit 3",
	"stdin": "in\n", "cwd": "/etc", "env": {"A": "two\nlines"}}'
is "$(field '[.exit_code, .stdout, .stderr] | tojson')" '[3,"in\n/etc\n","two\nlines exec,files\n"]'
gets 200 POST $box/exec -d '{"command": ["printf", "\\377%s", "$HOME"]}'
is "$(field .stdout_base64)" "$(printf '\377$HOME' | base64)"
gets 200 POST $box/exec -d '{"command": "sleep 1000", "timeout_ms": 200}'
is "$(field '[.exit_code, .timed_out] | tojson')" '[124,true]'
gets 200 POST /api$box/exec -d '{"command": "echo $A", "env_json": "{\"A\": \"b\"}"}'
is "$(field .stdout)" b
gets 422 POST $box/exec -d '{"command": "true", "cwd": "/absent"}'
says /absent
for bad in 'command {}' 'command {"command": 7}' 'command {"command": [7]}' 'env {"command": "true", "env": {"A": 1}}' \
	'env {"command": "true", "env": {"A=": ""}}' 'timeout_ms {"command": "true", "timeout_ms": -1}'; do
	gets 400 POST $box/exec -d "${bad#* }"
	says "${bad%% *}"
done
gets 426 GET $box/exec/ws
/usr/bin/python3 "$E2E/api-websocket.py" socket "$BOX"

# Files.
note=$box/files/root/new/a%20note
gets 201 PUT $note -d one -H 'If-None-Match: *'
first=$(header ETag)
is "$(cat "$H/$BOX/fs/root/new/a note")" one
gets 412 PUT $note -d two -H 'If-None-Match: *'
gets 304 GET $note -H "If-None-Match: $first"
gets 200 POST $box/exec -d '{"command": "cd new; printf uno >a\\ note; chmod 750 a\\ note; ln -s /root/new /link; mkfifo /fifo"}'
gets 412 PUT $note -d two -H "If-Match: $first"
gets 412 DELETE $note -H "If-Match: $first"
gets 200 GET $box/files//link/a%20note
is "$(cat body)" uno
tag=$(header ETag)
writers=()
for n in 1 2 3 4; do
	curl -s "${CURL[@]}" -X PUT "$URL$note" -d "writer $n" -H "If-Match: $tag" -o /dev/null -w "%{http_code} $n\n" >"writer$n" &
	writers+=($!)
done
wait "${writers[@]}"
is "$(cut -d' ' -f1 writer? | sort | xargs)" "200 412 412 412"
is "$(cat "$H/$BOX/fs/root/new/a note")" "writer $(sed -n 's/^200 //p' writer?)"
is "$(stat -c %a "$H/$BOX/fs/root/new/a note")" 750
gets 200 GET $box/files/root/new
is "$(field tojson)" '[{"name":"a note","type":"file"}]'
head -c 3000000 /dev/urandom >large
gets 201 PUT $box/files/root/large -T large
gets 200 GET $box/files/root/large
cmp body large
is "$(header ETag)" "\"$(sha256sum <large | cut -d' ' -f1)\""
gets 400 GET $box/files/fifo
gets 400 PUT $box/files/root -d x
gets 409 DELETE $box/files/root/new
gets 200 DELETE $box/files/link
gets 404 GET $box/files/link/a%20note
says "/link/a note"

# History.
gets 201 POST $box/snapshots -d '{"message": "with the note"}'
noted=$(field .id)
is "$noted" "$(cat "$H/$BOX/head/id")"
gets 201 POST $box/branches -d '{"name": "keep/note"}'
gets 200 DELETE $note
gets 200 POST $box/ctl -d 'commit without it'
gets 412 POST $box/snapshots -d '{"if_head": "'"$noted"'"}'
gets 200 GET $box/snapshots
is "$(field '.[0].message + " " + .[0].parent')" "without it $noted"
without=$(field '.[0].id')
gets 200 POST $box/branch -d '{"target": "keep/note", "force": true}'
gets 200 GET $note
gets 200 GET $box/branches/keep/note
is "$(field '[.snapshot_id, .current] | join(" ")')" "$noted true"
gets 201 POST $box/forks -d '{"name": "'"$BOX"'-fork", "ref": "main"}'
is "$(field .head)" "$without"
gets 200 DELETE $box-fork
not test -e "$H/$BOX-fork"
gets 409 DELETE "$box/snapshots/$without"
gets 200 DELETE $box/branches/main
gets 200 DELETE "$box/snapshots/$without"
gets 404 GET "$box/snapshots/$without"
gets 400 GET "$box/diff?to=HEAD~x"
says to:
gets 400 POST $box/ctl -d '{"line": "frobnicate"}'
is "$(field .error)" "$(cat "$H/$BOX/err")"

# The operator's view.
gets 200 POST $box/ctl -d pause
gets 200 POST /api$box/resume
is "$(field tojson)" '{"success":true,"sandbox_id":"'"$id"'","state":"running"}'
gets 200 POST /api$box/stop
gets 409 POST $box/exec -d '{"command": "true"}'
gets 200 GET /api/sandboxes
is "$(field '.sandboxes[] | select(.id == "'"$id"'") | [.state, .cpu_cores, .memory_mb, .disk_gb] | join(" ")')" "stopped 1 256 1"
gets 200 GET /metrics
has "$(cat body)" 'harness_step_duration_seconds_count{result="ok",step="commit"}'
