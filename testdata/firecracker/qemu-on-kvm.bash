# Memory and disk come back on QEMU with KVM. It is read after testdata/e2e/lib.bash.
echo 'no_spare = true' >>"$HARNESS_HOME/config.toml"
start_daemon
new_box
# The daemon would fall back on emulation.
has "$(ls -l "/proc/$(vmms)/fd")" kvm-vcpu

start_counter
ask='echo >/run/ask; cat /run/answer /root/note'
read -r counter _ <<<"$(guest "echo one >/root/note; $ask")"
echo commit >ctl
is "$(cat head/fs/root/note)" one
is "$(guest "echo two >/root/note; $ask")" "$counter 2"$'\ntwo'

echo checkout HEAD >ctl
is "$(guest "$ask")" "$counter 2"$'\none'

echo fork copy >ctl
is "$(cd ../copy && guest "hostname; echo three >/root/note; $ask")" $'copy\n'"$counter 3"$'\nthree'
is "$(guest "$ask")" "$counter 3"$'\none'
stop_daemon
