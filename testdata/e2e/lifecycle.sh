# pause, stop, the settings, and machines that end by themselves.
new_box
start_counter
read -r pid _ < <(count)

exec 3>>fs/root/open
echo before >&3
echo pause >ctl
is "$(key state) $(cat status)" "paused ready"
echo after >&3
exec 3>&-
is "$(key state) $(count)" "running $pid 2"
is "$(cat fs/root/open)" $'before\nafter'

# Settings are not rewound by a checkout, and a fork copies them.
echo set autocommit on >ctl
guest 'echo auto >/root/auto'
is "$(cat head/fs/root/auto)" auto
echo checkout HEAD~1 >ctl
echo fork "$BOX-fork" >ctl
is "$(key autocommit) $(key autocommit "../$BOX-fork/ctl")" "on on"
printf '%s\n' "set autocommit off" "checkout main" >ctl

# A running job is use.
start_job busy 'sleep 1000'
echo set idle 1s >ctl
sleep 2.5
is "$(key state)" running
echo kill >jobs/busy/ctl
eventually in_state paused
echo set idle off >ctl
is "$(count)" "$pid 3"

start_job doomed 'sleep 1000'
guest 'echo unsynced >/root/last'
head=$(key head)
printf '%s\n' "set autocommit on" stop "set autocommit off" >ctl
is "$(key state) $(key head)" "stopped $head"
echo true >script && mv script exec
has "$(cat exec)" "harness: error sandbox $BOX is stopped"
not holds jobs/doomed/status running
exits 125 ./run true 2>/dev/null
not cat fs/root/last 2>/dev/null
refused ctl resume "Host is down" "is stopped"
echo commit at rest >ctl
is "$(cat head/fs/root/last)" unsynced
not test -e head/memory
e2fsck -fn head/disk >/dev/null
echo start >ctl
is "$(guest 'cat /root/last; hostname; ls /run/ask 2>/dev/null' || true)" $'unsynced\n'"$BOX"

echo checkout --boot HEAD~1 >ctl
guest 'test -e /root/auto && test ! -e /root/last && test ! -e /run/ask'

# A guest that crashes is reported, and its next use boots it with what it had synced.
guest 'echo synced >/root/synced; sync'
if on_gvisor; then start_job crash 'dd if=/dev/urandom of=/dev/null bs=900M count=1 iflag=fullblock'; else start_job crash 'reboot -f'; fi
eventually holds status error
is "$(cat jobs/crash/wait) $(key state)" "lost stopped"
has "$(cat err)" "ended"
is "$(guest 'cat /root/synced') $(cat status)" "synced ready"
