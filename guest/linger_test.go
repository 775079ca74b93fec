package guest_test

import (
	"syscall"
	"testing"

	"harness/guest"
)

func testLateOutput(t *testing.T, b *box) {
	for name, c := range map[string]struct {
		script string
		want   result
	}{
		"tee":         {"exec > >(tee /tmp/log) 2>&1; echo reason; exit 1", result{"reason\n", "", guest.Exit{Code: 1}}},
		"slow filter": {"exec 2> >(sleep 1.5; cat >&2); echo reason >&2", result{stderr: "reason\n"}},
		"child":       {"(echo late; echo later >&2) &", result{stdout: "late\n", stderr: "later\n"}},
	} {
		t.Run(name, func(t *testing.T) { equal(t, b.run(t, script(c.script)), c.want) })
	}
	// The filter has more to say than the pipe and the window hold.
	equal(t, b.run(t, script("exec > >(cat; head -c 1500000 /dev/zero); echo 0")).stdout == "0\n"+string(make([]byte, 1500000)), true)

	// A server that never rests does not keep its job from ending, and lives on.
	equal(t, b.run(t, guest.Command{ID: "spinner", Script: []byte("while :; do :; done &")}), result{})
	check(t, b.Signal(within(t), "spinner", syscall.SIGKILL))
}
