package main

import (
	"strings"
	"testing"

	"harness/mountd/wire"
)

func TestGraph(t *testing.T) {
	var commits []wire.Snapshot
	// Each is a commit and its parent. f was made after the clock went back.
	for pair := range strings.FieldsSeq("xe hb gc eb db ca ba a fd") {
		commits = append(commits, wire.Snapshot{ID: pair[:1], Parent: pair[1:], Automatic: pair[0] == 'x' || pair[0] == 'd'})
	}
	labels := map[string][]string{"h": {"HEAD -> main"}}
	var drawn strings.Builder
	drawGraph(&drawn, withoutSaved(childrenFirst(commits), labels), labels)
	const want = `* h (HEAD -> main)
│ * g
│ │ * e
│ * │ c
│ │ │ * f
│ │ │ * d
├─│─┴─╯
* │ b
├─╯
* a
`
	if got := strings.ReplaceAll(drawn.String(), " 0001-01-01T00:00:00Z ", ""); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
