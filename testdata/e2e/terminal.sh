# pty and screen.
new_box
shows() { grep -qx -- "$1" screen; }
is "$(cat pty screen)" ""
echo 'kept=first; echo "sum $((6 * 7))"' >pty
eventually shows "sum 42"
grep -q "sum 42" pty

echo resize 100 30 >ctl
echo 'stty size' >pty
eventually shows "30 100"

# The screen is rendered: what was overwritten is gone from it.
printf '%s\n' "printf '\033[2J\033[Hold text\rnew\n'" >pty
eventually shows "new text"
not grep -q "sum 42" screen

# The shell, its variables and the screen are part of the machine.
echo commit >ctl
echo 'kept=second; clear; echo "now $kept"' >pty
eventually shows "now second"
echo checkout HEAD >ctl
shows "new text"
not grep -q "now second" pty
echo 'echo "back to $kept"' >pty
eventually shows "back to first"
echo fork "$BOX-fork" >ctl
(cd "../$BOX-fork" && shows "back to first" && echo 'echo "fork has $kept"' >pty && eventually shows "fork has first")

echo 'touch /tmp/sleeping; sleep 1000' >pty
eventually guest 'ps | grep -q "[s]leep 1000"'
printf '\003' >pty
echo 'echo "status $?"' >pty
eventually shows "status 130"

echo 'vi /root/typed' >pty
eventually shows '~'
printf 'iby hand\033' >pty
eventually shows "by hand"
printf ':wq\n' >pty
eventually holds fs/root/typed "by hand"

# Opened for both, it is a live stream that ends with the shell.
exec 3<>pty
cat <&3 >"$WORK/live" &
echo 'echo "live $((1 + 1))"; exit' >&3
wait $!
exec 3>&-
grep -q "live 2" "$WORK/live"
not grep -q "sum 42" "$WORK/live"
echo 'echo "fresh [$kept]"' >pty
eventually shows 'fresh \[\]'
grep -q "sum 42" pty
