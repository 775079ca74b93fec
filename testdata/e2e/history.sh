# Branches, refs, automatic commits, forks and dropping.
new_box
note() { echo "$1" >fs/root/note && echo commit "$1" >ctl; }
messages() { cut -d' ' -f3- "${1:-.}/log" | xargs; }
note one; one=$(cat head/id)
note two; two=$(cat head/id)
note three; three=$(cat head/id)

echo branch feature/x HEAD~1 >ctl
is "$(readlink branches/feature/x)" "../../commits/$two"
is "$(cat branches/feature/x/fs/root/note) $(key branch)" "two main"

echo checkout "${one:0:8}" >ctl
is "$(cat fs/root/note) $(key branch) $(key head)" "one - $one"
note detached; detached=$(cat head/id)
is "$(cat branches/main/id)" "$three"
echo checkout main~1 >ctl
is "$(cat fs/root/note) $(key branch)" "two -"
echo checkout main >ctl

# checkout HEAD discards, and checkout - brings even that back.
echo unsaved >fs/root/note
echo checkout HEAD >ctl
is "$(cat fs/root/note) $(key branch)" "three main"
echo checkout - >ctl
is "$(cat fs/root/note) $(key branch) $(key head)" "unsaved main $three"
is "$(messages)" "three two one create $BOX"
commits=$(ls commits | wc -l)
echo checkout -f feature/x >ctl
is "$(cat fs/root/note) $(ls commits | wc -l)" "two $commits"
echo checkout main >ctl

# Undoing checkout -b leaves the machine as it is too.
echo unsaved >fs/root/note
printf '%s\n' "checkout -b aside" "checkout -" "branch -d aside" >ctl
is "$(cat fs/root/note) $(key branch)" "unsaved main"

refused ctl "commit --if-head $two late" "Stale file handle" "head is ${three:0:12}"
echo commit --if-head "$three" -m --four >ctl
is "$(cat head/message)" --four
four=$(cat head/id)

# A fork has this instant and the history that leads there, and moves nothing here.
start_counter
read -r pid _ < <(count)
echo instant >fs/root/note
echo fork "$BOX-a" >ctl
echo fork "$BOX-b" feature/x >ctl
is "$(key head)" "$four"
is "$(cd "../$BOX-a" && count && cat fs/root/note && ls branches && guest hostname)" "$pid 2"$'\ninstant\nmain\n'"$BOX-a"
is "$(messages "../$BOX-b")" "two one create $BOX"

# Its result can be kept, and that undone.
(cd "../$BOX-a" && note result)
echo branch -f main "$BOX-a@HEAD" >ctl
echo rm "$BOX-a" >"$H/ctl"
echo gc >"$H/ctl"
is "$(cat fs/root/note) $(key branch) $(count)" "result main $pid 3"
echo checkout - >ctl
is "$(cat fs/root/note branches/main/id | xargs) $(key branch)" "instant $four main"

refused ctl "drop HEAD" "busy" "is head"
refused ctl "drop $two" "busy" "tip of feature/x"
refused ctl "branch -d main" "busy" "current branch"
echo branch -d feature/x >ctl
is "$(ls branches)" main
echo drop "$two" >ctl
not test -e "commits/$two"
is "$(messages)" "--four three one create $BOX"
is "$(cat "commits/$three/parent" "commits/$three/changes")" "$two"$'\nM\t/root/note'
test -e "commits/$detached"
echo prune >ctl
is "$(ls commits | sort)" "$(cut -d' ' -f1 log | sort)"
echo gc >"$H/ctl"
echo check >"$H/ctl"
echo checkout "$three" >ctl
is "$(cat fs/root/note)" three

# A fork outlives its origin.
cd "../$BOX-b"
rmdir "$H/$BOX"
not test -e "$H/$BOX"
echo gc >"$H/ctl"
echo checkout HEAD~1 >ctl
is "$(cat fs/root/note)" one

# Commands that were renamed onto ctl come before a later rm.
printf '%s\n' commit "checkout HEAD" "fork $BOX-c" >commands
mv commands ctl
echo rm "$BOX-b" >"$H/ctl"
is "$(cat "$H/$BOX-c/fs/root/note")" one
