# The work of forks is combined, through the tree and the API.
. "$E2E/api.bash"
ln -s "$HARNESS_HOME/daemon.sock" socket
URL=http://harness CURL=(--unix-socket "$WORK/socket")
a=$BOX-a b=$BOX-b
within() { (cd "$H/$1" && guest "cd /workspace; $2"); }
here() { within "$BOX" "$1"; }
listing() { within "$1" 'find . ! -path "./.git*" ! -name "*.o" | sort | while read -r f; do stat -c "%N %A %u:%g" "$f"; [ ! -f "$f" ] || md5sum <"$f"; done'; }
new_box
has "$(harness merge -s "$BOX" HEAD 2>&1)" "nothing new for $BOX in /root"
guest 'mkdir /workspace'
here 'seq 30 >text; echo "*.o" >.gitignore; mkdir .git old turns; echo one >.git/HEAD
	for f in gone old/f turns/f mode owner both undone; do echo 1 >$f; done; ln -s gone link'
echo commit >ctl
is "$(cat changes)" ''
# The forks start from work that is not committed.
here 'echo 2 >undone'
is "$(cat changes)" $'M\t/workspace/undone'
printf 'fork %s\n' "$a" "$b" >ctl

within "$a" 'sed -i s/^3$/three/ text; rm -r gone old turns; echo file >turns; chmod 4751 mode; chown 12:34 owner; ln -sf /etc link
	echo 1 >undone; echo a >both; echo a >a.o; echo a >.git/HEAD; mkdir -p new/empty; head -c 700000 /dev/urandom >new/binary
	echo >"$(printf "odd\033\377")"; echo a >/etc/outside'
within "$b" 'sed -i s/^20$/twenty/ text; echo b >both; echo b >a.o
	echo end | dd of=sparse bs=1M seek=3000 2>/dev/null; mkfifo pipe'

# A dry run, and a refusal, change no file and no history.
logs=$(cat log "../$a/log") before=$(listing "$BOX")
echo merge -n "$a" >ctl
refused ctl "merge $a typo" 'No such file' /workspace/typo
refused ctl "merge $BOX-c" 'No such file' 'no sandbox'
refused ctl "merge $BOX" 'Invalid argument' 'into itself'
refused ctl "merge --ours --theirs $a" 'Invalid argument' 'either'
echo merge "$a@HEAD" >ctl
is "$(cat log "../$a/log") $(listing "$BOX")" "$logs $before"

echo merge "$a" >ctl
is "$(listing "$BOX")" "$(listing "$a")"
is "$(here 'cat .git/HEAD; ls *.o /etc/outside 2>/dev/null; :')" one
has "$(head -n 1 log)" "before merge of $a"
has "$(cat changes)" $'A\t"/workspace/odd\\033\\377"'

# A checkout undoes it, and it can then be made again.
echo checkout HEAD >ctl
is "$(listing "$BOX")" "$before"
gets 200 POST "/sandboxes/$BOX/merge" -d "{\"ref\": \"$a\"}"
is "$(field '.before, .source, .left_out[]' | xargs)" "$(key head) $(key head "../$a/ctl") /workspace/.git /workspace/a.o"

refused ctl "merge $b" 'busy' '/workspace/both (both changed the same lines)'
is "$(here 'cat both; grep "^t" text; tail -c 4 sparse' | xargs)" 'a three twenty end'
on_gvisor || is "$(here 'du -k sparse' | xargs)" '4 sparse'
gets 200 POST "/sandboxes/$BOX/merge" -d "{\"ref\": \"$b\"}"
is "$(field '.changes[], .before // empty, .conflicts[].path')" /workspace/both
echo merge --theirs "$b" -- both >ctl
is "$(here 'cat both')" b

# The next merge of a fork starts from the last one, also after a stop.
here 'rm -r new; sed -i s/^twenty$/20/ text'
within "$a" 'sed -i s/^three$/THREE/ text'
printf 'stop\nstart\nmerge %s\nmerge %s\n' "$a" "$b" >ctl
is "$(here 'grep -i "^t" text; cat both; ls -d new 2>/dev/null; :' | xargs)" 'THREE b'
echo merge "$a" /etc/outside a.o >ctl
is "$(here 'cat /etc/outside a.o' | xargs)" 'a a'

# A fork takes in its source's work, and a sandbox that of its own branch.
echo stop >"../$b/ctl"
refused "../$b/ctl" "merge $BOX" 'Host is down' 'is stopped'
echo merge "$BOX" >"../$a/ctl"
is "$(within "$a" 'cat both; tail -c 4 sparse' | xargs)" 'b end'
printf 'commit\ncheckout -b %s\n' "$a" >ctl
here 'echo side >side'
printf 'commit\ncheckout main\n' >ctl
refused ctl "merge $a" 'Invalid argument' 'both a branch and a sandbox'
echo merge "$BOX@$a" >ctl
is "$(cat changes)" $'A\t/workspace/side'

exec 3<>diff
echo "--workspace -p HEAD -- side" >&3
has "$(cat <&3)" $'+++ b/side\n@@ -0,0 +1,1 @@\n+side'
echo "$a@ $BOX -- /workspace" >&3
has "$(cat <&3)" $'A\t/workspace/side'
echo "-- typo" >&3
not cat <&3
has "$(cat err)" /workspace/typo
exec 3>&-

# The CLI prints what it did, and exits 1 on a conflict.
export HARNESS_SANDBOX=$BOX
here 'echo ours >both'
within "$a" 'echo theirs >both; echo new >"$(printf "odd\033\377")"'
want=$'M\t"/workspace/odd\\033\\377"\nC\t/workspace/both\tboth changed the same lines'
is "$(exits 1 harness merge -n "$a@")" "$want"
is "$(harness merge -n -q "$a@" $'odd\e\xff')" '"/workspace/odd\033\377"'
is "$(exits 1 harness merge "$a@" 2>"$WORK/said")" "$want"
has "$(cat "$WORK/said")" "into $BOX"
is "$(harness merge --ours --json "$a@" both | jq -c '[.changes, .conflicts]')" '[[],[]]'
has "$(harness merge "$a@" 2>&1)" 'nothing new'
is "$(here 'cat both')" ours
exits 2 harness merge --ours --theirs main
