# git= on a branch that exists, a new one, and an empty repository, and what push=on waits for.
. "$E2E/outside.bash"
git init -q -b trunk seed
commit_file seed trunk
git -C seed checkout -q -b feature/old
commit_file seed old
git -C seed checkout -q trunk
git clone -q --bare seed git/app.git
git init -q --bare git/empty.git
serve port
remote() { git -C "$WORK/git/app.git" "$@"; }
clone() { harness create "$BOX" --net "host.internal:$port" --push --git "http://host.internal:$port/git/$1.git" "${@:2}"; }
# move_on BRANCH: someone else pushes to it.
move_on() { remote update-ref "refs/heads/$1" "$(remote -c user.name=other -c user.email=other@localhost commit-tree -p "$1" -m other "$1^{tree}")"; }
export HARNESS_SANDBOX=$BOX

has "$(clone app --branch new --base nowhere 2>&1 || true)" nowhere
not test -e "$H/$BOX"

# A branch that exists is taken as it is, whatever the base, and never overwritten.
clone app --branch feature/old --base trunk >/dev/null
is "$(harness exec -- sh -c 'git branch --show-current; cat file; echo mine >file' | xargs)" 'feature/old old'
harness push
is "$(remote show feature/old:file) $(remote show trunk:file)" 'mine trunk'
move_on feature/old
harness push
echo more >"$H/$BOX/fs/workspace/file"
refused "$H/ctl" "rm $BOX" 'format error' rejected
is "$(remote log -1 --format=%s feature/old)" other
harness set push off
harness rm "$(harness get -q)"
has "$(HARNESS_SANDBOX= harness current 2>&1 || true)" 'no current sandbox'

# With nothing to push, a server that has moved on does not keep the sandbox.
gets 201 POST /sandboxes -d "{\"name\": \"$BOX\", \"net\": \"host.internal:$port\",
	\"git\": {\"url\": \"http://host.internal:$port/git/app.git\", \"branch\": \"new\", \"depth\": 1, \"push_on_exit\": true}}"
echo close >"$H/$BOX/ctl"
is "$(remote rev-parse new)" "$(remote rev-parse trunk)"
move_on new
gets 200 DELETE "/sandboxes/$BOX"

# Removing and closing wait until all the work is on the server, and push no conflict marker.
clone app --branch all >/dev/null
inside() { harness exec -- sh -ec "$1" </dev/null; }
inside 'git checkout -qb fix; echo fix >file; git commit -qam fix
	git checkout -q all; echo all >file; git commit -qam all; ! git merge -q fix' >/dev/null
refused "$H/ctl" "rm $BOX" 'format error' 'an unfinished merge'
inside 'git reset -q'
refused "$H/$BOX/ctl" close 'format error' 'conflict markers'
not remote rev-parse -q --verify all
inside 'git stash -q; git init -q nested; cd nested; touch file; git add file; git commit -qm nested'
refused "$H/ctl" "rm $BOX" 'format error' 'a stash in /workspace'
has "$(cat "$H/err")" 'in /workspace/nested'
inside 'git stash drop -q; rm -rf nested/.git'
harness rm
is "$(remote show fix:file all:file all:nested/file | xargs)" 'fix all'

clone empty >/dev/null
harness rm
