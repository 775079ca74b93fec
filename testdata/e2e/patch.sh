# A patch of the workspace applies with git, and is whole or not there at all.
. "$E2E/api.bash"
ln -s "$HARNESS_HOME/daemon.sock" socket
URL=http://harness CURL=(--unix-socket "$WORK/socket")
export HARNESS_SANDBOX=$BOX GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
umask 022
listing() { (cd "$1" && find . -name .git -prune -o ! -name '*.log' -printf '%p %y %m %l\n' | sort); }
git init -q project
(cd project && mkdir old && seq 9 | tee last mode turns old/f >'a b' && printf '\0\1' >binary && ln -s last link && echo '*.log' >.gitignore)
new_box "$BOX" "workspace=$WORK/project"

# Over 32 MiB of text comes before the last change.
guest 'cd /workspace; seq 130000 >big; mkdir a; for n in $(seq 45); do cp big a/$n; done; echo MARK >>last
	printf "\0\2" >binary; printf "caf\351\n" >latin; chmod 755 mode; ln -sf mode link; rm -r old turns; mkdir turns; : >turns/empty
	printf "x\r\nno end" >"a b"; echo >new.log; echo >/root/outside'
cd "$WORK"
harness diff --workspace -p >whole.patch
not grep -q 'new\.log\|outside\|\.git/' whole.patch
git -C project apply --whitespace=nowarn ../whole.patch
harness cp :/workspace copy
is "$(listing project)" "$(listing copy)"
diff -r --no-dereference -x .git -x '*.log' project copy

is "$(harness diff --workspace -- last 'a b' new.log)" $'M\ta b\nM\tlast\nA\tnew.log'
is "$(harness diff HEAD -- /root)" $'A\t/root/outside'
has "$(exits 1 harness diff -- typo 2>&1)" /workspace/typo
exits 2 harness diff HEAD HEAD last

# The host's rules count, for as long as its folder is there.
harness exec -- rm /workspace/.gitignore
is "$(harness diff --workspace -q | grep 'log\|ignore')" .gitignore
mv project moved
is "$(harness diff --workspace -q | grep 'log\|ignore' | xargs)" '.gitignore new.log'

harness exec -- truncate -s 200M /workspace/huge
is "$(exits 1 harness diff --workspace -p 2>said)" ''
has "$(cat said)" /workspace/huge
gets 413 GET "/sandboxes/$BOX/diff?patch=true"
gets 200 GET "/sandboxes/$BOX/diff?patch=true&workspace=true&path=last&path=mode"
has "$(field '.changes[].patch')" $'+MARK\n\ndiff --git a/mode b/mode\nold mode 100644'

# Looking wakes nothing.
harness pause
has "$(cat "$H/$BOX/changes")" $'A\t/workspace/huge'
in_state paused "$H/$BOX/ctl"
