#!/bin/sh
# The guest's half of the desktop. The daemon has checked the arguments, and
# none of them is ever read as a command.
set -eu
export DISPLAY=:0 HOME=/root LC_ALL=C.UTF-8 PATH=/usr/bin:/bin
state=/run/desktop
devtools=http://127.0.0.1:9222/json

alive() { [ -s "$state/$1.pid" ] && read -r pid <"$state/$1.pid" && kill -0 "$pid" 2>/dev/null; }

# launch NAME COMMAND…
launch() {
	name=$1
	shift
	setsid "$@" </dev/null >"$state/$name.log" 2>&1 9>&- &
	echo $! >"$state/$name.pid"
}

# await NAME COMMAND… repeats a command until it works, unless NAME ends first.
# Under emulation, starting a program over and over would starve NAME.
await() {
	name=$1
	shift
	until "$@" >/dev/null 2>&1; do
		if ! alive "$name"; then
			echo "the desktop's $name ended: $(tail -n 3 "$state/$name.log")" >&2
			exit 1
		fi
		sleep 1
	done
}

ask_browser() { curl -fsS --noproxy '*' "$@"; }

# settle SECONDS waits, for at most that long, until the browser has stopped
# working. The next picture then shows the result, however slow the machine is.
settle() {
	read -r pid <"$state/browser.pid"
	group=/sys/fs/cgroup$(sed -n 's/^0:://p' "/proc/$pid/cgroup" 2>/dev/null) || return 0
	IFS=. read -r now _ </proc/uptime
	end=$((now + $1)) quiet=0 before=0 used=0
	while [ "$quiet" -lt 2 ] && [ "$now" -lt "$end" ]; do
		[ ! -r "$group/cpu.stat" ] || read -r _ used <"$group/cpu.stat"
		quiet=$((used - before < 40000 ? quiet + 1 : 0)) before=$used
		sleep 0.15
		IFS=. read -r now _ </proc/uptime
	done
}

# start starts whatever is not running.
start() {
	if ! alive server; then
		rm -f /tmp/.X0-lock
		launch server Xvfb :0 -screen 0 "$(cat "${0%/*}/size")x24" -fbdir "$state" -nolock -noreset -nolisten tcp -s 0 -extension GLX -r
		await server xdotool getdisplaygeometry
	fi
	alive windows || launch windows matchbox-window-manager -use_titlebar no
	if ! alive browser; then
		rm -f "$state"/profile/Singleton*
		# Left to itself it raises its priority, and commands then starve.
		set -- setpriv --bounding-set=-sys_nice
		"$@" true 2>/dev/null || set --
		# Its own sandbox does not run as root. There is no GPU, and no bus. The
		# features are whole pages that it would otherwise load out of sight.
		launch browser "$@" nice -n 5 env DBUS_SESSION_BUS_ADDRESS=disabled: /usr/lib/chromium/chromium --no-sandbox --test-type \
			--disable-features=InitialWebUI,PreloadTopChromeWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup,OnDeviceModelPerformanceParams,Translate \
			--user-data-dir="$state/profile" --disk-cache-size=33554432 --remote-debugging-port=9222 \
			--disable-gpu --in-process-gpu --disable-software-rasterizer --disable-smooth-scrolling --force-prefers-reduced-motion \
			--no-first-run --no-default-browser-check --hide-crash-restore-bubble --password-store=basic \
			--disable-background-networking --disable-component-update --disable-sync --disable-extensions \
			--disable-hang-monitor --disable-breakpad --ipc-connection-timeout=600 --start-maximized about:blank
		await browser timeout 20 xdotool search --sync --onlyvisible --class chromium
		await browser ask_browser "$devtools/version"
		settle 300
	fi
	: >"$state/ready"
}

# open_page ESCAPED-URL puts a new tab in place of the one in front.
open_page() {
	front=$(ask_browser "$devtools/list" | awk -F'"' '$2 == "id" { id = $4 } $2 == "type" && $4 == "page" { print id; exit }')
	ask_browser -X PUT "$devtools/new?$1" >/dev/null
	[ -z "$front" ] || ask_browser "$devtools/close/$front" >/dev/null
	settle 30
}

# type_text [KEYMAP TEXT]… gives spare keys the characters that a keyboard lacks.
# They keep them until the text has been taken in: xdotool's own way gives a key
# back at once, and a slow browser then reads the wrong character.
type_text() {
	while [ $# -gt 0 ]; do
		if [ -n "$1" ]; then
			printf %s "$1" | xmodmap -
			settle 10
		fi
		xdotool type --delay 0 -- "$2"
		settle 30
		shift 2
	done
}

if [ "$1" = screen ]; then
	until [ -e "$state/ready" ]; do sleep 1; done
	exec cat "$state/Xvfb_screen0"
fi

mkdir -p "$state"
exec 9>"$state/lock"
flock 9
start
verb=$1
shift
case $verb in
start) ;;
open) open_page "$1" ;;
type) type_text "$@" ;;
input)
	xdotool "$@"
	settle 5
	;;
esac
