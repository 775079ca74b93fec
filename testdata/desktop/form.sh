# Fills in a form that the guest serves, through the tree and the command line.
# $BOX has a desktop already.
cd "$H/$BOX"
export HARNESS_SANDBOX=$BOX
requested() { sleep 1 && guest 'cat /run/requests 2>/dev/null' | grep -qxF -- "$1"; }
is_png() { is "$(head -c 4 "$1" | tail -c 3)" PNG; }

is "$(key capabilities)" computer_use
is "$(ls desktop)" $'ctl\nerr\nscreen.png'
is "$(key width desktop/ctl)x$(key height desktop/ctl)" 1280x800
refused desktop/ctl 'key ctrl+Entr' 'Invalid argument' 'no key "Entr"'
refused desktop/ctl 'click 1280 5' 'Invalid argument' 'x is "1280"'
has "$(exits 1 harness desktop move 5 -1 2>&1)" 'y is "-1"'

cp "$E2E"/../desktop/{form.html,server.pl} fs/root/
guest 'perl server.pl >/dev/null'
echo 'open localhost:8000/form?a=1&b=%2B' >desktop/ctl
is "$(cat desktop/err)" ''
eventually requested '/form?a=1&b=%2B'
eventually requested /seen/drawn

printf '%s\n' 'move 20 300' 'click double' 'click right' 'scroll down 2' >desktop/ctl
for event in move-20-300 double right scrolled; do eventually requested "/seen/$event"; done
harness desktop scroll up 10
eventually requested /seen/top

# The notes have more unusual characters than there are spare keys.
name='--Ada "$(touch /run/ran)" `id` \n %s <b>; #1 É'
notes=$' two\nlines: αβγδεζηθικλμνξοπρστυφχψω 日本語 😀 '
printf '%s\n' 'click 500 190' 'type a mistake' 'key Ctrl+A backspace' "type $name" 'key Tab' >desktop/ctl
harness desktop type "$notes"
harness desktop click 500 400
echo commit filled in >ctl

# Looking wakes nothing.
echo pause >ctl
cp desktop/screen.png "$WORK/filled.png"
is_png "$WORK/filled.png"
harness desktop screenshot | cmp - "$WORK/filled.png"
find desktop -type f -size -2M >/dev/null
exits 1 grep -r 'no such text' desktop
in_state paused

# An action does. What it spoils, a checkout brings back.
printf '%s\n' 'click 500 190' 'type spoiled' 'open about:blank' >desktop/ctl
not cmp -s desktop/screen.png "$WORK/filled.png"
echo checkout -f HEAD >ctl
echo click 500 530 >desktop/ctl
eventually requested /send
is "$(guest 'cat /run/sent')" "name=$name"$'\n'"notes=$notes"$'\nagreed=on'
not guest 'test -e /run/ran'
