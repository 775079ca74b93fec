package main

import (
	"errors"
	"strings"
	"testing"
)

func TestAnOptionBeforeItsCommand(t *testing.T) {
	for line, want := range map[string]string{
		"harness -n sync":            "unknown option -n; a command's options go after its name; see harness --help",
		"harness --dry-run sync":     "unknown option --dry-run; a command's options go after its name; see harness --help",
		"harness job --cwd=/ start":  "unknown option --cwd; a command's options go after its name; see harness job --help",
		"harness --url":              "--url lacks its value; see harness --help",
		"harness sync --no-such-one": "unknown option --no-such-one\n",
	} {
		exit, _ := errors.AsType[exitError](newApp().RunContext(t.Context(), strings.Fields(line)))
		if exit.code != misused || !strings.HasPrefix(exit.Error(), want) {
			t.Errorf("%s: got %d, %q; want %q", line, exit.code, exit.Error(), want)
		}
	}
}

func TestAMistakeShowsTheRightForm(t *testing.T) {
	for line, want := range map[string]string{
		"harness map --timeout 2x -- true":    "like 30s",
		"harness bisect good bad true":        "then --",
		"harness bisect box good bad -- true": "with -s",
	} {
		if err := newApp().RunContext(t.Context(), strings.Fields(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestEveryCommandHasHelp(t *testing.T) {
	for _, c := range commands() {
		if c.summary == "" {
			t.Errorf("%s has no summary", c.name)
		}
	}
}
