# The real agent $BOX edits a file, is refused, remembers, forgets and fails.
# With RECORD=1 its output replaces that which the parsers are tested on.
# BACKEND=container is much quicker than emulation, and BRIEF=1 ends after the first turn.
. "$E2E/../agents/model.bash"
aim "$BOX"
git init -q repo
cd repo
echo PASSWORD=hunter2 >.env
# Left to itself, Gemini CLI first asks a model which model to use.
[ "$BOX" != gemini ] || model=gemini-2.5-pro

# turn PROMPT [OPTION…] prints the reply, and leaves the events in $WORK/events.
turn() {
	local code=0
	harness agent "$BOX" --json ${model:+--model "$model"} ${BACKEND:+--backend "$BACKEND"} "$@" >"$WORK/events" 2>"$WORK/said" || code=$?
	[ "$code" = "${EXIT:-0}" ] || fail "exit $code: $(tail -n 5 "$WORK/events" "$WORK/said")"
	events turn.ended '.content[0].text // empty'
}
events() { jq -r "select(.type == \"$1\").message | $2" "$WORK/events"; }
in_guest() { harness exec -- sh -c "$1" </dev/null; }
record() {
	[ -z "${RECORD:-}" ] ||
		cat "$H/$(harness current)/jobs/$(events turn.ended .run_id)/stdout" >"$E2E/../../mountd/internal/feature/agent/transcript/testdata/$BOX.$1.jsonl"
}

is "$(turn --system '[[note system]]' --deny-command 'touch banned' --deny-tool WebFetch '[[note one]] [[write /workspace/fix.txt fixed]]
	[[shell echo $((6 * 7)) | tee ran]] [[shell true && /usr/bin/touch banned]] [[shell cat .env]]')" 'Notes: one system'
record edit
is "$(in_guest 'echo $(cat fix.txt) $(cat ran) $(ls)')" 'fixed 42 fix.txt ran'
has "$(events item.started .tool_kind | xargs)" file_change
has "$(events item.completed 'select(.item_kind == "tool_result" and .tool_kind == "bash").content[0].text')" 42
has "$(events permission.resolved .error_message)" 'touch banned'
not grep -q hunter2 "$WORK/model.requests"
has "$(harness log | head -n 1)" "agent $BOX, turn 1"
has "$(in_guest "echo \$$(about "$BOX" secret)")" harness_secret_
if [ -n "${BRIEF:-}" ]; then
	harness rm
	stop_daemon
	exit
fi

is "$(printf 'n\ny\n' | turn --approval ask '[[note two]] [[shell touch no]] [[shell touch yes]]')" 'Notes: one system two'
is "$(in_guest 'echo $(ls)') $(events permission.resolved .behavior | xargs)" 'fix.txt ran yes deny allow'

# With a hook that allows everything, the agent's own rules still refuse. Kimi Code applies none to commands.
harness checkout HEAD~1
is "$(turn --approval auto "[[note three]] [[shell echo exit 0 >/var/lib/harness/agents/$BOX/hook]] [[shell touch banned]]")" 'Notes: one system three'
is "$(events permission.resolved .behavior)" ''
[ "$BOX" = kimi ] || is "$(in_guest 'echo $(ls)')" 'fix.txt ran'

EXIT=1 turn --session failing '[[refuse]]' >/dev/null
record refused
has "$(events error .error_message)" 'the script says no'
harness rm
stop_daemon
