package main

import (
	"slices"
	"strings"
	"testing"
)

func TestShortOptionsMayBeBundled(t *testing.T) {
	flags := slices.Concat(commitCommand().flags, globalFlags())
	for word, want := range map[string]string{"-am": "-a -m", "-qamfix": "-q -a -m=fix", "-ma=b": "-m=a=b",
		"-m": "", "-m=x": "", "-message": "", "--am": "", "-ax": "", "-sm": "", "am": ""} {
		if got := strings.Join(unbundle(flags, word), " "); got != want {
			t.Errorf("%s is %q, want %q", word, got, want)
		}
	}
}
