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
