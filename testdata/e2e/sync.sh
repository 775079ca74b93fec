# A project's files, in and back: what a guest cannot do to them, and what can be undone.
small=(--image busybox --memory 256M --disk 1G --net none)
git() { command git -c user.name=Test -c user.email=test@example.invalid "$@"; }
inside() { harness exec -s "$BOX" -- sh -c "$1" </dev/null; }
# said COMMAND… prints both of its outputs, whatever its exit code.
said() { "$@" 2>&1 || true; }
files() { (cd "$WORK/project" && ls | xargs); }

git init -q -b main project
mkdir project/.venv other
cd project
seq 40 >f
for name in a b c d; do echo $name >$name; done
printf '.env\n.venv/\n*.dat\n' >.gitignore
git add -A
git commit -qm one
echo host | tee .env .venv/python model.dat >/dev/null

has "$(said harness create "$BOX" "${small[@]}" --workspace . --include '../x')" 'leads out of the workspace'
has "$(said harness create "$BOX" "${small[@]}" --include x)" 'needs a workspace'
has "$(said harness create "$BOX" "${small[@]}" --workspace . --include '*.dat' --persist workspace)" 'left out 2 ignored files (10 B): ".env", ".venv/"'
has "$(cat "$H/$BOX/synced")" 'note left out 2'
is "$(inside 'ls -A' | xargs)" '.git .gitignore a b c d f model.dat'

# Ignored files and git's folders stay, whatever the guest does to the rules.
inside 'echo >.gitignore; mkdir .venv sub sub/.GIT; for name in .env .venv/python model.dat .git/config.bak sub/.GIT/config; do echo guest >$name; done'
is "$(harness sync -q | xargs)" '.gitignore model.dat sub'
is "$(harness sync -q) $(cat .env .venv/python model.dat | xargs) $(ls -A sub)" ' host host guest '
not test -e .git/config.bak
is "$(inside 'cat .env')" guest
echo sync --undo >"$H/$BOX/ctl"

# After a checkout the host has what the guest has, and its own edits.
inside 'sed -i s/^1$/bad/ f; echo junk >junk'
harness sync -q >/dev/null
sed -i 's/^40$/mine/' f
harness checkout HEAD
inside 'echo good >g'
has "$(said harness sync)" 'in the guest: M  f'
is "$(files) $(sed -n '1p;$p' f | xargs)" 'a b c d f g model.dat 1 mine'
is "$(inside 'cat f')" "$(cat f)"

# The same, by a branch that is forced to a fork's result.
echo fork "$BOX-try" >"$H/$BOX/ctl"
inside 'echo junk >junk'
harness sync -q >/dev/null
echo try >"$H/$BOX-try/fs/workspace/g"
echo commit >"$H/$BOX-try/ctl"
echo branch -f main "$BOX-try@main" >"$H/$BOX/ctl"
is "$(harness sync 2>/dev/null | xargs) $(cat g)" 'M g D junk try'
harness rm -q "$BOX-try"

# A fork goes on with work that was never synced, and its source does too.
inside 'seq 9 >g'
echo fork "$BOX-try" >"$H/$BOX/ctl"
sed -i s/1/fork/ "$H/$BOX-try/fs/workspace/g"
inside 'sed -i s/9/source/ g'
harness sync -q "$BOX-try" >/dev/null
harness sync -q >/dev/null
is "$(sed -n '1p;$p' g | xargs)" 'fork source'
harness rm -q "$BOX-try"

# A true conflict changes neither side, in the tree as on the command line.
inside 'echo guest | tee a b'
echo host | tee a b >/dev/null
refused "$H/$BOX/ctl" sync busy '"a", "b"'
is "$(cat "$H/$BOX/synced" | xargs) $(cat a "$H/$BOX/fs/workspace/a" | xargs)" 'host C a host C b host guest'
has "$(said harness sync --theirs a)" 'put -- before a path'
is "$(harness sync --theirs -- ./a 2>/dev/null | xargs) $(cat a)" 'M a C b guest'
exits 2 harness sync --ours --theirs 2>/dev/null
echo sync --ours >"$H/$BOX/ctl"
is "$(cat "$H/$BOX"/{head/,}fs/workspace/b | xargs)" 'guest host'

inside 'echo later >c'
echo edited >d
is "$(harness sync --in 2>/dev/null | xargs) $(cat c)" 'M d c'

# A sync does not go to the wrong place.
git switch -qc other
has "$(said harness sync)" 'is on the branch other now'
git switch -q main
harness create "$BOX-other" "${small[@]}" --workspace ../other -q >/dev/null
has "$(said harness sync)" "you are in the workspace of $BOX"
harness use "$BOX"
is "$(cat c)" c

# A guest that empties its workspace does not empty the project.
inside 'rm -rf ./* .[a-z]*'
before=$(tar -c --exclude .git --sort name --mtime 2020-01-01 . | md5sum)
for command in sync close 'sync -n'; do has "$(said harness $command)" 'would delete or empty 8 of the 8 files'; done
harness close -f -q
not test -e "$H/$BOX"
is "$(ls -A | xargs)" '.env .git .venv'
harness sync --undo -q >/dev/null
is "$(tar -c --exclude .git --sort name --mtime 2020-01-01 . | md5sum)" "$before"
echo sync --redo "$BOX" >"$H/ctl"
cd "$WORK"
is "$(files)" ''
harness sync --undo -q "$BOX" >/dev/null
is "$(files)" 'a b c d f g model.dat'
git -C project fsck
