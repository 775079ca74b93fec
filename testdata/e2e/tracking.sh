# Labels find a sandbox, its stats measure it, and its ttl removes it.
. "$E2E/outside.bash"
. "$E2E/stats.bash"
new_box "$BOX" net=none "label=run=$BOX" ttl=1h
export HARNESS_SANDBOX=$BOX

harness set label $'note=two\nlines & more'
is "$(key label)" "note=\$'two\\nlines & more'"$'\n'"run=$BOX"
is "$(harness ls -q --label "run=$BOX" --label $'note=two\nlines & more')" "$BOX"
echo set label note- >ctl
is "$(harness ls -q --label "run=$BOX" --label note)" ''
exits 1 harness ls --label ''
has "$(harness ls --label "run=$BOX")" 'remove in 5'
has "$(harness get)" "expires $(key expires)"

is_measured
gets 200 GET "/stats?label=run=$BOX"
is "$(field 'map(.name) | join(" ")')" "$BOX"
gets 200 GET /metrics
has "$(cat "$WORK/body")" "harness_sandbox_cpu_seconds_total{id=\"$(key id)\",name=\"$BOX\"}"

guest 'echo kept >/root/note'
echo set ttl 1s >ctl
cd "$H"
eventually test ! -e "$BOX"
has "$(harness restore "$BOX" 2>&1)" 'its ttl is off'
cd "$BOX"
is "$(key expires)$(cat fs/root/note)" kept
has "$(cat events)" ttl-over
