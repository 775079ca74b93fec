package ctl

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"harness/mountd/internal/ops"
)

// askHelp also checks that err shows the answer.
func askHelp(t *testing.T, verbs func() []verb, lines string) string {
	t.Helper()
	var shown error
	answer, err := Target{verbs: verbs, report: func(err error) { shown = err }}.Run(t.Context(), []byte(lines))
	if err != nil || shown == nil || shown.Error() != answer {
		t.Fatalf("%q gave %q, %v, and err shows %v", lines, answer, err, shown)
	}
	return answer
}

func TestHelpExplainsEveryVerb(t *testing.T) {
	for _, verbs := range allTables() {
		all := askHelp(t, verbs, "HELP\r\n")
		if len(all) > 5<<10 {
			t.Errorf("help has %d bytes, which is much for a model's context", len(all))
		}
		for _, v := range (Target{verbs: verbs}).allVerbs() {
			if v.about == "" {
				t.Errorf("the row of %s lacks about", v.name())
			}
			for _, answer := range []string{all, askHelp(t, verbs, "help "+v.name())} {
				if !strings.Contains(answer, v.usage) || !strings.Contains(answer, v.about) {
					t.Errorf("%q does not explain %s", answer, v.name())
				}
			}
		}
	}
}

func TestHelpListsTheKeysOfAVerb(t *testing.T) {
	create, set := askHelp(t, rootVerbs, "help create"), askHelp(t, sandboxVerbs, "help set")
	for _, key := range ops.Keys() {
		if line := "\n    " + key.Name + " "; strings.Contains(create, line) != key.Create || strings.Contains(set, line) != key.Set {
			t.Errorf("help is wrong about the key %s:\n%s%s", key.Name, create, set)
		}
	}
}

func TestAnswersAddUpWithoutRepeats(t *testing.T) {
	want := askHelp(t, jobVerbs, "help start") + askHelp(t, jobVerbs, "help kill")
	if got := askHelp(t, jobVerbs, strings.Repeat("help start\nhelp kill\n", 100)); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnUnknownVerbPointsToHelp(t *testing.T) {
	for _, line := range []string{"frobnicate", "help frobnicate", "--help"} {
		_, err := Target{verbs: sandboxVerbs}.runCommand(t.Context(), line)
		if !errors.Is(err, syscall.EINVAL) || !strings.Contains(err.Error(), "write help to it, and read err") {
			t.Errorf("%q gave %v", line, err)
		}
	}
}
