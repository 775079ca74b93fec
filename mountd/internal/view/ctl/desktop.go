package ctl

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/desktop"
)

// Desktop returns the commands of a sandbox's desktop.
func Desktop(s *sandbox.Sandbox) Target {
	do := func(ctx context.Context, action desktop.Action, err error) error {
		if err != nil {
			return err
		}
		return desktop.Do(ctx, s, action)
	}
	onWords := func(usage string, least, most int, read func([]string) (desktop.Action, error)) verb {
		return verb{usage: usage, least: least, most: most, run: func(ctx context.Context, c call) error {
			action, err := read(c.words)
			return do(ctx, action, err)
		}}
	}
	onText := func(usage string, read func(string) (desktop.Action, error)) verb {
		return verb{usage: usage, runText: func(ctx context.Context, typed string) error {
			text, err := exactText(typed)
			if err != nil {
				return err
			}
			action, err := read(text)
			return do(ctx, action, err)
		}}
	}
	return Target{report: s.DesktopRefusal.Report, verbs: verbs{
		onWords("move X Y", 1, 2, desktop.Move),
		onWords("click [X Y] [left|middle|right] [double|triple]", 0, 4, desktop.Click),
		onWords("scroll [X Y] up|down|left|right [NOTCHES]", 1, 4, desktop.Scroll),
		onText("type TEXT", desktop.Type),
		onWords("key KEY…", 1, -1, desktop.Key),
		onText("open URL", desktop.Open),
	}}
}

// exactText is the rest of a line as typed or, after --json, a string that can
// hold what a line cannot: newlines, and spaces at its ends.
func exactText(typed string) (text string, err error) {
	word, rest := cutWord(typed)
	if word != "--json" {
		return typed, nil
	}
	if !strings.HasPrefix(rest, `"`) || json.Unmarshal([]byte(rest), &text) != nil {
		return "", fs.Errorf(syscall.EINVAL, `--json takes one JSON string, such as "two\nlines"`)
	}
	return text, nil
}

// DescribeDesktop returns what reading a desktop's ctl gives.
func DescribeDesktop() string {
	return fmt.Sprintf("width %d\nheight %d\n", desktop.Width, desktop.Height)
}
