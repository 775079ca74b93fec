package conformance

import (
	"strings"
	"testing"
	"time"
)

func killIsQuiet(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	process := b.find(t, v.spec)
	v.Kill()
	select {
	case <-v.Done():
	default:
		t.Error("Kill returned before Done")
	}
	if process.Exists() {
		t.Error("the VMM's process is still there")
	}
	v.Kill()
	must(t, v.Err())
	if _, err := v.Capture(v.ctx); err == nil {
		t.Error("a killed machine was captured")
	}
	if _, err := v.Dial(v.ctx); err == nil {
		t.Error("a killed machine was dialled")
	}
}

func killedVMMIsReported(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	b.find(t, v.spec).Crash()
	v.expectEnd("killed")
}

func panicEndsTheVMM(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	v.trigger("echo c >/proc/sysrq-trigger")
	v.expectEnd("Kernel panic")
}

func rebootEndsTheVMM(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	v.trigger("echo b >/proc/sysrq-trigger")
	v.expectEnd("")
}

// trigger runs a script from which the guest will not report back.
func (v *vm) trigger(script string) {
	v.t.Helper()
	_ = v.start("read -r line || true; "+script, true).CloseInput()
}

func (v *vm) expectEnd(words string) {
	v.t.Helper()
	select {
	case <-v.Done():
	case <-time.After(patience):
		v.t.Fatal("the VMM goes on")
	}
	if err := v.Err(); err == nil || !strings.Contains(err.Error(), words) {
		v.t.Errorf("the VMM ended with %v, want an error that says %q", err, words)
	}
}
