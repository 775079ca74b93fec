# The README's first two examples, as the package has them.
fill_cache kernel13 busybox debian13b
qemu=$(qemu-system-x86_64 -version | grep -Eom1 '[0-9]+\.[0-9]+' | head -n1)
# block TEXT prints the example that has that text.
block() { sed -n '/^```sh$/,/^```$/p' /usr/share/doc/harness/README.md | awk -v RS='```(sh)?\n' -v text="$1" 'index($0, text)'; }

step "the command line, on QEMU $qemu"
block 'harness create --name' | sed '/^make build/d; /--pty/s/$/ <typed/' >cli.sh
echo 'echo in bash $((6 * 7)); exit' >typed
has "$(cat cli.sh)" 'harness checkout'
. ./cli.sh >said
said=$(cat said)
has "$said" 'Linux my-sandbox 6.12.'
has "$said" 'in bash 42'

step "the files, from a daemon with a cgroup of its own"
systemd-run -q --user --scope -p Delegate=yes harness mount >>~/.harness/daemon.log 2>&1 &
eventually test -f "$H/ctl"
# diff fails when it finds the difference.
block 'echo create box' | sed "s|/harness|$H|g; s|^diff .*|! & >~/difference|" >files.sh
. ./files.sh
has "$(cat ~/difference)" $'< v1\n---\n> v2'
is "$(cat fs/root/note) $(key branch) $(guest 'cut -d. -f1 /etc/debian_version')" "v1 main 13"
vmm=$(pgrep -nu alice qemu-system)
has "$(tr '\0' ' ' <"/proc/$vmm/cmdline")" '-accel kvm'
has "$(cat "/proc/$vmm/cgroup")" /harness-vm-
cd ~
harness rm box
harness shutdown
wait $!
not mountpoint -q "$H"
