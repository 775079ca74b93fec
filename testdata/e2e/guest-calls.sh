# A program in a sandbox commits, lists and forks itself, and reaches nothing else.
new_box "$BOX-other"
echo pause >ctl
other_log=$(cat log)
echo create "$BOX" >"$H/ctl" && cd "$H/$BOX"
cat >fs/usr/local/bin/api <<'END'
#!/bin/sh
path=$1
shift
exec curl -sS -w ' %{http_code}' "$@" "$HARNESS_URL$path"
END
chmod +x fs/usr/local/bin/api
answer() { eventually test -e "fs/root/$1" && cat "fs/root/$1"; }

# What the owner has committed is out of its reach.
echo 'ANSWER=42' >fs/root/solution
printf '%s\n' 'commit grader' 'branch safe' >ctl
rm fs/root/solution
refusals=$(guest '
	api /sandboxes/self/diff?patch=true
	api "/sandboxes/self/archive?ref=safe&path=/root"
	api /sandboxes/self/ctl -d "branch -d safe"
	api /sandboxes/self/snapshots')
is "$(grep -c 'is not this guest.s own' <<<"$refusals")" 3
not grep -q 'ANSWER\|grader' <<<"$refusals"

# A commit returns here with its ID, and again in a checkout of it.
has "$(guest 'api /sandboxes/self/snapshots -d "{\"message\": \"from inside\"}" >out; mv out committed; cat committed')" 'from inside'
has "$(head -n 1 log)" 'from inside'
echo checkout -f main >ctl
is "$(answer committed)" "{\"restored\":true,\"sandbox\":\"$BOX\"}"$'\n 200'
has "$(guest 'api /sandboxes/self/snapshots')" 'from inside'
has "$(guest 'echo new >note; api "/sandboxes/self/diff?path=/root/note&patch=true"')" '+new'

# A fork returns twice. A call that is only waiting at that instant does not.
guest "
	mkfifo /run/started /run/go
	(api /sandboxes/self/exec -d '{\"command\": \"exec <>/run/go; echo >/run/started; head -n 1\"}' >waiting; mv waiting waited) &
	read x </run/started
	api /sandboxes/self/forks -d '{\"name\": \"$BOX-twin\"}' >out; mv out forked
	[ \$(hostname) != $BOX ] || echo went on >/run/go"
has "$(answer forked)" "\"$BOX-twin\""
not grep -q restored fs/root/forked
has "$(answer waited)" 'went on'
cd "$H/$BOX-twin"
is "$(answer forked)" "{\"restored\":true,\"sandbox\":\"$BOX-twin\"}"$'\n 200'
has "$(answer waited)" $'"code":"ECONNRESET"}\n 503'

# The fork is itself, and does not see its maker.
listed=$(guest 'api /sandboxes')
has "$listed" "\"$BOX-twin\""
not grep -q "\"name\": *\"$BOX\"" <<<"$listed"

# The maker sees its fork. No header shows it a stranger.
cd "$H/$BOX"
other_id=$(key id "$H/$BOX-other/ctl")
as_other="-H 'X-Harness-Sandbox-Id: ${other_id:-$BOX-other}' -H 'Authorization: Bearer none' -H 'X-Forwarded-For: 127.0.0.1'"
listed=$(guest "api /sandboxes $as_other; api /sandboxes/self $as_other")
has "$listed" "\"$BOX-twin\""
not grep -q "$BOX-other" <<<"$listed"
is "$(guest "
	code() { api \"\$@\" -o /dev/null $as_other; }
	code /sandboxes/$BOX-other
	code /sandboxes/$BOX-other -X DELETE
	code /sandboxes/$BOX-other/snapshots -d {}
	code /sandboxes/$BOX-other/exec -d '{\"command\": \"true\"}'
	code /sandboxes/self/branch -d '{\"target\": \"$BOX-other@main\"}'
	code /ctl -d 'rm $BOX-other'
	code /tokens -d {}")" ' 404 404 404 404 404 403 403'
is "$(cat "$H/$BOX-other/log")" "$other_log"
in_state paused "$H/$BOX-other/ctl"

# A fork with no history has one commit, and shares none with its source.
echo fork --no-history "$BOX-bare" >ctl
is "$(wc -l <"$H/$BOX-bare/log") $(cat "$H/$BOX-bare/head/parent")" '1 '
is "$(cat "$H/$BOX-bare/fs/root/note")" new
refused ctl "merge $BOX-bare /root" 'Invalid argument' 'no commit in common'

# A guest's merge starts from its own commit, though the owner's is nearer.
own=$(cat "$H/$BOX-twin/head/id")
echo two >"$H/$BOX-twin/fs/root/second"
echo merge "$BOX-twin" /root/second >ctl
echo three >"$H/$BOX-twin/fs/root/second"
has "$(guest "api /sandboxes/self/merge -d '{\"ref\": \"$BOX-twin\", \"paths\": [\"/root/second\"], \"dry_run\": true}'")" "\"bases\":[\"$own\"]"
