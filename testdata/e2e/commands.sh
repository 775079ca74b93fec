# exec and run.
new_box
echo 'echo out; echo err >&2; printf partial; exit 2' >exec
is "$(cat exec)" $'out\nerr\npartial\nharness: exit 2'
cat >exec <<'END'
for i in 1 2; do
	echo "line $i"
done
read -r nothing || echo stdin is empty
END
is "$(cat exec)" $'line 1\nline 2\nstdin is empty'

# A job ends with its first process, and what that leaves behind keeps running.
echo '(while :; do echo tick; echo x >>/tmp/ticks; sleep 0.1; done) & echo $! >/tmp/pid' >exec
eventually test -s fs/tmp/ticks
guest 'kill $(cat /tmp/pid)'

# Each client reads its own script's output.
for i in 1 2 3 4; do
	(exec 3<>exec && echo "sleep 0.$((5 - i)); echo own $i" >&3 && is "$(cat <&3)" "own $i") &
	clients+=($!)
done
for client in "${clients[@]}"; do wait "$client"; done

# So does one that opens exec again to read, however often, and however it wrote.
# take_turn NAME waits until that client is told to go on, and turn NAME tells it and waits.
# With <>, a reader gets no end of file from a writer of the turn before.
take_turn() { read -r _ <>"$WORK/$1"; }
turn() { echo >"$WORK/$1" && take_turn "done"; }
mkfifo "$WORK"/{a,b,c,done}
client() { for step in "${@:2}"; do take_turn "$1" && eval "$step" >>"$WORK/read" && echo >"$WORK/done"; done; }
export WORK && export -f client take_turn
setsid bash -c 'client a "echo echo a >exec" "cat exec" "cat exec" "cat exec"' &
(client b 'echo echo b >new; mv new exec' 'echo "$(cat exec)"' 'echo echo for a | tee exec >/dev/null') &
setsid bash -c 'client c "sh -c \"echo echo c >exec\"" "cat exec"' &
for name in a b c a b a c b a; do turn $name; done
# The last is from one shell for another, which has read all of its own.
is "$(xargs -d '\n' <"$WORK/read")" 'a b a c for a'

# A #! line is obeyed, as editors save it too.
printf '\xef\xbb\xbf#!/usr/bin/env awk -f\r\nBEGIN { print 6 * 7 }\r\n' >exec
is "$(cat exec)" 42
start_job shebang $'#!/opt/nowhere/python3\nprint(1)'
is "$(cat jobs/shebang/wait jobs/shebang/stderr)" $'exit 127\nharness: /opt/nowhere/python3: not found'

# A killed writer's half script does not run.
bash -c 'exec 3>exec; echo "touch /tmp/half" >&3; kill -9 $$' 2>/dev/null || true
guest 'test ! -e /tmp/half'

is "$(./run printf '[%s]' 'a b' '' '$HOME' '*' $'\n' --help -- $'\xff')" $'[a b][][$HOME][*][\n][--help][--][\xff]'
is "$(./run sh -c 'echo out; echo err >&2' 2>"$WORK/stderr")/$(cat "$WORK/stderr")" out/err
exits 7 ./run sh -c 'exit 7'
exits 127 ./run no-such-program 2>/dev/null
exits 137 ./run sh -c 'kill -9 $$'
exits 125 ./run 2>/dev/null
is "$(./run yes | head -n1)" y
head -c 5000000 /dev/urandom >"$WORK/random"
./run cat <"$WORK/random" | cmp - "$WORK/random"

# It streams, and it knows its sandbox wherever it is called from.
ln -s "$PWD/run" "$WORK/linked"
coproc ECHO { "$WORK/linked" cat; }
echo ping >&"${ECHO[1]}"
read -r reply <&"${ECHO[0]}"
is "$reply" ping
input=${ECHO[1]} && exec {input}>&-

# A signal gets through, even behind input that nobody reads.
./run sh -c 'trap "exit 42" TERM; touch /tmp/trapped; while :; do sleep 0.1; done' < <(yes) 2>/dev/null &
eventually test -e fs/tmp/trapped
kill -TERM $!
exits 42 wait $!
