package ctl

import (
	"fmt"
	"strings"
	"time"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
)

// Text returns what reading a ctl gives.
func Text(lines []ops.Line) string {
	var text strings.Builder
	for _, line := range lines {
		if line.Key == "env" || line.Key == "label" {
			line.Value = showVariable(line.Value)
		}
		fmt.Fprintln(&text, line.Key, OneLine(line.Value))
	}
	return text.String()
}

// LogLine returns a commit's line in log.
func LogLine(commit *sandbox.Commit) string {
	return fmt.Sprintf("%s %s %s\n", commit.ID, commit.Time.UTC().Format(time.RFC3339), OneLine(commit.Message))
}
