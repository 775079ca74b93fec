# Named jobs, and how they travel in time.
new_box
echo job build >ctl
is "$(cat jobs/build/status)" new
refused jobs/build/ctl start "Invalid argument" "no command"
echo 'echo "$GREETING from $PWD"; cat; echo oops >&2; exit 3' >jobs/build/cmd
echo 'not a pair' >jobs/build/env
refused jobs/build/ctl start "Invalid argument" "line 1 of env"
printf '# a comment\r\nGREETING=hello there\r\n' >jobs/build/env
echo /tmp >jobs/build/dir
echo one >jobs/build/stdin
echo two >>jobs/build/stdin
echo start >jobs/build/ctl
refused jobs/build/ctl start busy "started already"
is "$(cat jobs/build/wait jobs/build/status)" $'exit 3\nexit 3'
is "$(cat jobs/build/stdout)" $'hello there from /tmp\none\ntwo'
is "$(cat jobs/build/stderr) $(stat -c %s jobs/build/stderr)" "oops 5"
not sh -c 'echo changed >jobs/build/cmd' 2>/dev/null
not mkdir jobs/build 2>/dev/null
rmdir jobs/build
not test -e jobs/build

start_job slow 'sleep 1000' timeout=1s
is "$(cat jobs/slow/wait)" timeout
mkdir jobs/nowhere
echo true >jobs/nowhere/cmd
echo /no/such/folder >jobs/nowhere/dir
echo start >jobs/nowhere/ctl
[[ $(cat jobs/nowhere/wait) == error\ */no/such/folder* ]]

start_job family 'setsid sleep 1001 & echo ready; sleep 1002'
eventually holds jobs/family/stdout ready
is "$(dd if=jobs/family/wait iflag=nonblock status=none)" running
refused jobs/family/ctl "kill BOGUS" "Invalid argument" "not a signal"
echo kill KILL >jobs/family/ctl
is "$(cat jobs/family/wait)" "signal 9"
eventually guest '! ps | grep -q "[s]leep 100[12]"'
start_job doomed 'echo ready; sleep 1003'
eventually holds jobs/doomed/stdout ready
rmdir jobs/doomed
eventually guest '! ps | grep -q "[s]leep 1003"'

# A job that ran at a commit comes back with the output that it had then.
guest 'mkfifo /run/say'
start_job parrot 'while :; do cat /run/say; done'
say() { guest "echo $1 >/run/say"; }
tail -f jobs/parrot/stdout >"$WORK/followed" 2>/dev/null &
say before
eventually holds jobs/parrot/stdout before
echo commit >ctl
say after
eventually holds "$WORK/followed" $'before\nafter'
kill $!
start_job later 'sleep 1000'
echo kill >jobs/parrot/ctl
is "$(cat jobs/parrot/wait)" "signal 15"
echo checkout HEAD >ctl
is "$(cat jobs/parrot/status jobs/parrot/stdout jobs/later/status)" $'running\nbefore\nlost'
echo checkout - >ctl
is "$(cat jobs/parrot/status jobs/parrot/stdout jobs/later/status)" $'signal 15\nbefore\nafter\nrunning'
echo checkout HEAD >ctl
say again
eventually holds jobs/parrot/stdout $'before\nagain'
echo fork "$BOX-fork" >ctl
cd "../$BOX-fork"
is "$(ls jobs) $(cat jobs/parrot/cmd)" "parrot while :; do cat /run/say; done"
say forked
eventually holds jobs/parrot/stdout $'before\nagain\nforked'
cd "../$BOX"

# Commits and a pause neither lose nor repeat a byte of a running job's output.
./run sh -c 'i=0; until [ -e /tmp/enough ]; do i=$((i + 1)); echo $i; done' </dev/null >"$WORK/numbers" &
eventually test -s "$WORK/numbers"
printf '%s\n' commit commit pause resume commit >ctl
touch fs/tmp/enough
wait $!
cmp "$WORK/numbers" <(seq "$(tail -n1 "$WORK/numbers")")

# Endless output costs bounded space.
start_job flood 'until [ -e /tmp/followed ]; do sleep 0.1; done; head -c 70000000 /dev/zero; echo end'
exec 3<jobs/flood/stdout
tail -s 0.1 -c +1 -f <&3 >"$WORK/flood" &
touch fs/tmp/followed
followed_to_end() { [ "$(tail -c 4 "$WORK/flood" | tr -d '\0')" = end ]; }
eventually followed_to_end
kill $!
exec 3<&-
is "$(cat jobs/flood/wait)" "exit 0"
is "$(stat -c %s jobs/flood/stdout) $(tail -c 4 jobs/flood/stdout)" "$((64 << 20)) end"
has "$(cat jobs/flood/err)" "were dropped"

# A script waits for the descriptor that wrote it, which loses nothing by lagging.
exec 3<>exec
echo 'echo; head -c 70000000 /dev/zero' >&3
read -r -N 1 <&3
newest=$(ls jobs | grep -x '[0-9]*' | sort -n | tail -n 1)
nearly_full() { [ "$(stat -c %s "jobs/$newest/stdout")" -gt $((63 << 20)) ]; }
eventually nearly_full
sleep 0.5
is "$(cat "jobs/$newest/status") $(cat <&3 | wc -c)" "running 70000000"
exec 3>&-

# Nobody waits for good on a sandbox that is gone.
mkdir "../$BOX-fork/jobs/unstarted"
exec 3<"../$BOX-fork/jobs/unstarted/wait"
echo rm "$BOX-fork" >"$H/ctl"
is "$(cat <&3)" lost
