package ctl

import (
	"encoding/json"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// Desktop returns the commands of a sandbox's desktop.
func Desktop(do ops.Doer, s *sandbox.Sandbox) Target {
	return Target{subject: subject{on: ops.At(s)}, verbs: desktopVerbs, do: do, report: s.DesktopRefusal.Report}
}

func desktopVerbs() []verb {
	return []verb{
		{usage: "move X Y",
			about: "move the pointer; 0 0 is the top left",
			least: 1, most: 2, request: desktopAction},
		{usage: "click [X Y] [left|middle|right] [double|triple]",
			about: "click there, or where the pointer is",
			most:  4, request: desktopAction},
		{usage: "scroll [X Y] up|down|left|right [NOTCHES]",
			about: "turn the wheel, by 3 notches unless told",
			least: 1, most: 4, request: desktopAction},
		{usage: "type TEXT",
			about:    "type the rest of the line; with --json before it, a JSON string",
			freeText: true, request: desktopAction},
		{usage: "key KEY…",
			about: "press keys in turn, as in key ctrl+a Delete Enter",
			least: 1, most: -1, takesDashes: true, request: desktopAction},
		{usage: "open URL",
			about:    "show a page in the browser",
			freeText: true, request: desktopAction},
	}
}

func desktopAction(c call) (ops.Request, error) {
	action := wire.DesktopAction{Action: c.verb.name(), Args: c.words}
	if c.verb.freeText {
		text, err := exactText(c.text)
		if err != nil {
			return nil, err
		}
		action.Args = []string{text}
	}
	return ops.Desktop{On: c.on, DesktopAction: action}, nil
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
