package secret_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"harness/mountd/internal/feature/secret"
)

func TestALogHoldsNoValue(t *testing.T) {
	var censor secret.Censor
	var text strings.Builder
	log := censor.Log(slog.New(slog.NewTextHandler(&text, nil))).With("sandbox", "box")
	wantLine := func(want string) {
		t.Helper()
		if _, got, _ := strings.Cut(text.String(), " msg="); got != want+"\n" {
			t.Errorf("the log has %s, want %s", got, want)
		}
		text.Reset()
	}
	log.Info("early", "count", 1)
	wantLine("early sandbox=box count=1")

	v := must(secret.Open(t.TempDir()))
	censor.Watch(v)
	check(v.Set("box", "EMPTY", []string{"a.test"}, nil))
	for i, value := range []string{"hush", "hush-And-More", `a"quoted\one`, "Long" + strings.Repeat("0123456789", 20)} {
		check(v.Set(fmt.Sprint("owner", i), "A", nil, []byte(value)))
		log.Warn("step failed", "error", fmt.Errorf("İ has no branch %.80q", value))
		wantLine(`"step failed" sandbox=box error="İ has no branch \"***\""`)
		log.With("a", value).WithGroup("b").Info(value, slog.Group("c", "d", strings.ToLower(value)), "e", []string{value})
		wantLine("*** sandbox=box a=*** b.c.d=*** b.e=[***]")
	}
}
