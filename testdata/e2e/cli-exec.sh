# harness exec, and --pty in a real terminal.
new_box
cd "$WORK"
export HARNESS_SANDBOX=$BOX

is "$(harness exec printf '<%s>' -s '' --help -- $'\xff')" $'<-s><><--help><--><\xff>'
is "$(FROM=here harness exec -C /etc -e A=$'a,b\nc' "$BOX" -e FROM -- sh -c 'echo "$PWD $A $FROM"')" $'/etc a,b\nc here'
is "$(harness exec -- sh -c 'echo out; echo err >&2' 2>&1 >/dev/null)" err
exits 3 harness exec -- sh -c 'exit 3'
exits 127 harness exec -- no-such-program
exits 137 harness exec -- sh -c 'kill -9 $$'
exits 124 harness exec --timeout 100ms -- sleep 1000
exits 125 harness exec --cwd /missing -- true
exits 125 harness exec --frobnicate -- true
exits 125 harness exec
is "$(harness exec --pty -- stty size </dev/null 2>&1)" $'24 80\r'

terminal() { tmux -S "$WORK/tmux" "$@"; }
shows() { terminal capture-pane -p -J | grep -q -- "$1"; }
enter() { terminal send-keys "$1" Enter; }
raw() { stty -F "$tty" | grep -q -- -icanon; }
sleeping() { harness exec -- pidof sleep >/dev/null; }
awake() { ! sleeping; }
trap 'terminal capture-pane -p >&2; terminal kill-server' EXIT
# dash, unlike bash, never sets the terminal's modes itself.
terminal -f /dev/null new-session -d -x 100 -y 30 dash
tty=$(terminal display -p '#{pane_tty}')
before=$(stty -F "$tty" -g)

enter 'harness exec --pty -- sh; echo "ended $?"'
eventually raw
enter 'stty size'
eventually shows '^30 100'
terminal resize-window -x 90 -y 25
resized() { enter 'stty size' && sleep 0.2 && shows '^25 90'; }
eventually resized
enter 'sleep 1000'
eventually sleeping
terminal send-keys C-c
eventually awake
enter 'echo "still in $(hostname)"; exit 7'
eventually shows "^still in $BOX"
eventually shows 'ended 7'
is "$(stty -F "$tty" -g)" "$before"

# However the client goes, the shell is hung up.
for signal in TERM KILL; do
	enter "sh -c 'echo \$\$ >pid; exec harness exec --pty'; echo \"$signal gave \$?\""
	eventually raw
	enter 'sleep 1000'
	eventually sleeping
	kill "-$signal" "$(cat pid)"
	eventually awake
	if [ $signal = TERM ]; then
		eventually shows 'TERM gave 143'
		is "$(stty -F "$tty" -g)" "$before"
	fi
done
