# The tree explains itself, and takes input as people write it.
. "$E2E/api.bash"
start_daemon

# examples README prints its indented lines, with a sandbox that is quick to make.
examples() { sed -n 's/^    //p' "$1" | sed 's/create demo/& image=busybox memory=256M disk=1G/; s/ || cat err//'; }
follow() {
	examples README >"$WORK/examples"
	. "$WORK/examples" </dev/null >"$WORK/out"
	for part; do has "$(cat "$WORK/out")" "$part"; done
}
cd "$H"
follow Linux 'This folder is a sandbox' $'\ndemo/\n' 'rm [--purge] NAME' '    memory '
echo restore demo >ctl
cd demo
follow $'hello\n6 /tmp/note\nexit 0\nbuilt\n' $'D\t/tmp/note\n' $'\nhello\n' 'fork [--no-history]'
is "$(cut -d' ' -f3- log | head -n1) $(cat head/id)" "the winner $(cat ../try/head/id)"
export HARNESS_SANDBOX=demo

# help is the same everywhere.
echo help commit >ctl
is "$(harness ctl help commit)" "$(cat err)"
has "$(harness ctl help create)" "(default: 1G)"
echo help >jobs/build/ctl
has "$(cat jobs/build/err)" "kill [SIGNAL]"
refused ctl status "Invalid argument" "write help"

# A sandbox may be called README.
echo rename README >../try/ctl
is "$(cat ../README/status)" ready
echo rm README >../ctl
eventually grep -qs 'This is harness' ../README

# Git's habits.
echo 'commit -am "one two" -m three' >ctl
is "$(cat head/message)" $'one two\n\nthree'
harness commit -qam 'four five' --message=six >/dev/null
is "$(cat head/message)" $'four five\n\nsix'
refused ctl 'commit --amend -m x' "Invalid argument" "unknown option"
exits 2 harness commit --amend -m x 2>/dev/null

# A file that misses fs/ is reported until it is moved there.
echo text >note
has "$(cat err)" '"note" is not in a guest'
mv note fs/root/
echo branch tidy >ctl
is "$(cat err) $(guest 'cat /root/note')" " text"
not mkdir src 2>/dev/null
has "$(cat err)" '"mkdir src": no folder can be made'
not sh -c 'echo make >jobs/quick' 2>/dev/null
has "$(cat err)" 'a job is a folder'
mkdir jobs/dotenv
echo 'printf "%s|" "$A" "$B" "$C"' >jobs/dotenv/command
has "$(cat jobs/dotenv/err)" 'the files to write here are ctl, cmd, env'
mv jobs/dotenv/command jobs/dotenv/cmd

# A .env file from Windows, edited by a tool that renames.
printf '\xef\xbb\xbf# keys\r\nexport A="1\r\n2" # why\r\nB = pa$$#word\r\nC=old\r\n' >jobs/dotenv/env
sed -i "s/old/' new '/" jobs/dotenv/env
echo start >jobs/dotenv/ctl
is "$(cat jobs/dotenv/{wait,stdout,err})" $'exit 0\n1\n2|pa$$#word| new |'

# Any value goes through the command line, ctl, settings, a commit, a fork and the API.
value=$' one\r\n"two"\xc2\xa0\'3\' $HOME \\n # \n'
shown() { "${1:-.}/run" sh -c 'printf "%s|" "$V"' </dev/null; }
harness env "V=$value"
is "$(shown) $(harness settings | jq -j '.env[0] + "|"')" "$value| V=$value|"
line=$(grep '^env ' ctl)
printf '%s\n' 'env -d V' "$line" commit 'checkout HEAD' 'fork copy' >ctl
is "$(shown) $(shown ../copy)" "$value| $value|"
printf 'env V=%q\n' "x$value" >ctl
is "$(shown)" "x$value|"
refused ctl "env V=\$'\\xff'" "Invalid argument" "not UTF-8"
URL=http://harness CURL=(--unix-socket daemon.sock)
(cd "$HARNESS_HOME" && gets 201 POST /sandboxes/demo/jobs -d "$(jq -n --arg v "$value" '{name: "api", command: "printf \"%s|\" \"$V\"", env: {V: $v}}')")
echo start >jobs/api/ctl
is "$(cat jobs/api/{wait,stdout})" $'exit 0\n'"$value|"
stop_daemon
