# all_harness installs every agent, and a sandbox that was made without one gets it at its first prompt.
. "$E2E/../agents/model.bash"
harness create -q ${BACKEND:+--backend "$BACKEND"} --capabilities all_harness >/dev/null
for program in claude:2.1.358 codex:0.177.3 opencode:1.19.5 gemini:0.72.0 kimi:2.1.0; do
	has "$(harness exec -- "${program%:*}" --version </dev/null)" "${program#*:}"
done
harness rm

aim claude-code
harness create -q ${BACKEND:+--backend "$BACKEND"} --name "$BOX" >/dev/null
is "$(harness agent -s "$BOX" claude-code '[[note late]]' 2>said)" 'Notes: late'
has "$(cat said)" 'installing claude-code'
harness rm
stop_daemon
