# A kernel's last words outlast its machine, on either back end.
new_box
echo commit >ctl
exits 125 guest 'echo c >/proc/sysrq-trigger' 2>/dev/null
eventually holds status error
has "$(cat console)" "Kernel panic - not syncing: sysrq"
is "$(harness console "$BOX")" "$(cat console)"
echo checkout HEAD >ctl
is "$(cat status) $(guest 'echo back')" "ready back"
has "$(cat console)" "harness: the machine ended at"
