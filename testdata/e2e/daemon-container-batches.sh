# What map and bisect print, and that their forks go however they end.
. "$E2E/container.bash"
start_daemon
needs_root
new_box "$BOX" backend=container net=none
export HARNESS_SANDBOX=$BOX
names() { harness ls -q | xargs; }
names_are() { [ "$(names)" = "$1" ]; }

# A line stays text, however the file was saved, and outputs come in the order of the lines.
printf '\xef\xbb\xbf$(touch /x); "a b"\r\n\r\n-n é' >"$WORK/tasks"
show='[ $HARNESS_INDEX = 2 ] || sleep 0.3; printf "%s/%s <%s> <%s>" $HARNESS_INDEX $HARNESS_COUNT "$HARNESS_INPUT" "$(cat)"'
is "$(harness map -j 2 --input - -- sh -c "$show" <"$WORK/tasks" 2>"$WORK/said")" '1/2 <$(touch /x); "a b"> <$(touch /x); "a b">
2/2 <-n é> <-n é>'
has "$(cat "$WORK/said")" '2 of 2 passed'
has "$(exits 125 harness map -- true 2>&1)" 'give either -n or --input'
has "$(exits 125 harness map -n 1 --cwd /nowhere -- true 2>&1)" '1 had an error'
has "$(exits 125 harness map -n 300 -j 300 -- true 2>&1)" 'limits.sandboxes'
has "$(exits 1 harness map -n 1 "$BOX" echo hi 2>&1)" "$BOX -- CMD"

# The score is not run by the command's user.
is "$(harness map -q -n 1 --user 7 --score 'id -u' -- id -u | xargs)" '7 0'
is "$(harness map -q -n 1 --score-user 8 --score 'id -u' -- id -u | xargs)" '0 8'
has "$(exits 125 harness map -n 1 --score-user 8 -- true 2>&1)" 'no score'
echo "map -n 1 user=7 score_user=8 score='id -u | grep -x 8' -- true" >ctl

# The forks read a share, and a process that is left behind passes no score.
mkdir "$WORK/data"
echo 2 >"$WORK/data/answer"
echo share "$WORK/data" /data >ctl
exits 1 harness map -n 2 --prefix try --keep failed --json --score '! pidof sleep && cmp /root/work /data/answer' -- \
	sh -c 'echo $HARNESS_INDEX >/root/work; sleep 600 & ! touch /data/new' >"$WORK/out"
has "$(grep '"index":1,' "$WORK/out")" '"passed":false,"kept":true'
has "$(grep '"index":2,' "$WORK/out")" '"passed":true,"kept":false'
not test -e "$WORK/data/new"
is "$(cat ../try-1/fs/root/work)" 1
harness rm --purge try-1

refused ctl "map input=a input=b -j 1 -- sh -c 'test \$HARNESS_INPUT = a'" 'Exec format' '1 of 2 failed'
is "$(wc -l <results)" 3
has "$(tail -1 results)" '"passed":1,"failed":1'
for line in 'map -n 1' 'bisect HEAD HEAD -- true'; do
	refused ctl "$line" 'Invalid argument' "$line"
	is "$(wc -l <results) $(cut -c-9 results)" '1 {"error":'
done
has "$(cat results)" 'the same commit'

for n in 1 2 3; do
	echo $n >fs/root/n
	echo commit "n is $n" >ctl
done
echo "bisect HEAD~2 HEAD -- grep -q 1 /root/n" >ctl
has "$(tail -1 results)" '{"done":{"first_bad":{"id":"'"$(cat head/parent)"
is "$(exits 1 harness bisect -q HEAD~2 HEAD -- sh -c 'grep -q 2 /root/n && exit 125; grep -q 1 /root/n' | xargs)" "$(cat head/parent head/id | xargs)"
cd "$WORK"

for ending in INT KILL tree daemon; do
	if [ $ending = tree ]; then
		echo 'map -n 9 -j 2 prefix=z keep=all -- sleep 600' >"$H/$BOX/ctl" &
	else
		harness map -n 9 -j 2 --prefix z --keep all -- sleep 600 &
	fi
	client=$!
	eventually holds "$H/z-2/jobs/1/status" running
	case $ending in
	INT) kill -INT $client && exits 130 wait $client ;;
	daemon) stop_daemon KILL && exits 125 wait $client && start_daemon ;;
	*) kill -KILL $client ;;
	esac
	eventually names_are "$BOX"
done
is "$(cat "$H/.removed")" ''
is "$(ls "$HARNESS_HOME/sandboxes" | wc -l)" 1

# Once one fork of a batch is recorded, all are.
echo fork -n 3 all >"$H/$BOX/ctl" 2>/dev/null &
eventually grep -qs '"all-1"' -r --include=label "$HARNESS_HOME/sandboxes"
stop_daemon KILL
start_daemon
is "$(names)" "all-1 all-2 all-3 $BOX"
echo check >"$H/ctl"
stop_daemon
