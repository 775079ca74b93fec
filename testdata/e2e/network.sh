# The policy, the log, and variables, also after a fork and a checkout.
. "$E2E/outside.bash"
echo hello >page
serve open
serve closed
fetch() { guest "wget -qO- http://host.internal:$1/page"; }
denied() { has "$(fetch "$1" 2>&1 || true)" refused; }

refused "$H/ctl" "create $BOX net=a:b:c" 'Invalid argument' a:b:c
new_box "$BOX" env=ONE=1 timeout=1h
export HARNESS_SANDBOX=$BOX
is "$(key net)" public
denied "$open"
echo allow "host.internal:$open" >ctl
is "$(fetch "$open")" hello
denied "$closed"
has "$(cat netlog)" "allowed tcp host.internal:$open"
has "$(harness netlog | grep denied)" "host.internal:$closed"
refused ctl "allow host.internal:$closed host.internal:99999" 'Invalid argument' 99999
denied "$closed"

echo env "TWO='a b'" ONE=one >ctl
harness env THREE=3 FOUR=4
harness env -d FOUR
is "$(guest 'echo $ONE,$TWO,$THREE,${FOUR-unset}')" 'one,a b,3,unset'
refused ctl 'env NOVALUE' 'Invalid argument' KEY=VALUE
harness set timeout 1s
exits 124 ./run sleep 600
harness set timeout off

# A fork has a copy of the policy, and a checkout does not rewind it.
echo commit allowed >ctl
echo fork "$BOX-twin" >ctl
harness deny "host.internal:$open"
denied "$open"
is "$(cd "$H/$BOX-twin" && fetch "$open" && guest 'echo $TWO')" $'hello\na b'
echo rm "$BOX-twin" >"$H/ctl"
harness allow "host.internal:$closed"
echo checkout -f main >ctl
denied "$open"
is "$(fetch "$closed")" hello
echo pause >ctl
echo set net none >ctl
not guest "wget -qO- http://10.0.2.2:$closed/page" 2>/dev/null
is "$(harness settings | jq -r .net)" none

# The kernel's modules are there to load.
on_gvisor || guest 'modprobe overlay && grep -q overlay /proc/filesystems'
