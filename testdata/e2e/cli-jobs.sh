# harness job, and the options and commands that become typed requests.
harness create "$BOX" --image busybox --memory 256M --disk 1G --idle 1h -e A=1 -q
export HARNESS_SANDBOX=$BOX
ctl=$H/$BOX/ctl
is "$(key idle "$ctl") $(key env "$ctl")" '1h A=1'

harness job start build 'pwd; echo "$A" >&2; exit 3' --cwd /etc
exits 3 harness job wait build
is "$(harness job output build 2>/dev/null)" /etc
is "$(harness job output build 2>&1 >/dev/null)" 1
has "$(harness jobs)" 'exit 3'
has "$(harness job start build true 2>&1 || true)" build
harness job rm build
not test -e "$H/$BOX/jobs/build"
exits 125 harness job wait build

# logs gives the job that started last, or any other, in part or as it comes.
harness job start lines 'seq 5; echo oops >&2; printf end'
harness job wait lines
is "$(harness logs 2>&1 | xargs)" '1 2 3 4 5 endoops'
is "$(harness logs --tail 2 lines 2>/dev/null | xargs) $(harness logs -n 0 "$BOX" 2>&1)" '5 end '
is "$(HARNESS_SANDBOX=other harness logs "$BOX" lines --tail all 2>&1 >/dev/null)" oops
is "$(harness logs --json -n 1 | jq -c '[.job, .stream, .text]')" '["lines","stdout","end"]'$'\n''["lines","stderr","oops\n"]'
has "$(exits 1 harness logs nosuch 2>&1)" "neither a job of $BOX nor a sandbox"
exits 2 harness logs --tail some
harness job start talk $'echo early; until [ -e /run/go ]; do sleep 0.1; done\necho late # \e[2J'
harness logs -f >followed &
eventually holds followed early
has "$(harness jobs | grep ^talk)" running
harness exec -- touch /run/go
wait $!
is "$(xargs <followed)" 'early late'
harness exec -- true $'\e[2J\tx\ny'
is "$(harness jobs | wc -l) $(harness jobs | grep -c $'\e' || true)" "$(($(harness jobs -q | wc -l) + 1)) 0"
is "$(harness jobs --json | jq -r '.[0].command')" 'seq 5; echo oops >&2; printf end'

harness job start slow 'sleep 1000' --timeout 100ms
exits 124 harness job wait slow
harness job start stuck 'sleep 1000'
exits 1 harness job kill stuck NOSUCH
harness job kill stuck KILL
exits 137 harness job wait stuck

harness set timeout '2 minutes'
harness set IDLE=off
harness set deny-tool WebFetch,Bash
is "$(key timeout "$ctl") $(key idle "$ctl")" '2m off'
has "$(key agent "$ctl")" 'deny-tool=WebFetch deny-tool=Bash'
exits 2 harness set idle
has "$(harness set colour red 2>&1 || true)" 'unknown setting "colour"'
