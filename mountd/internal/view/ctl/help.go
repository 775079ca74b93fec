package ctl

import (
	"fmt"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// helpVerb is every ctl's. It alone makes no request.
func helpVerb() verb {
	return verb{usage: "help [COMMAND]", about: "list the commands, or explain one with its keys; the answer is in err", most: 1}
}

func (t Target) allVerbs() []verb { return append(t.verbs(), helpVerb()) }

func (t Target) find(name string) (verb, error) {
	var names []string
	for _, v := range t.allVerbs() {
		if strings.EqualFold(v.name(), name) {
			return v, nil
		}
		names = append(names, v.name())
	}
	return verb{}, fs.Errorf(syscall.EINVAL, "unknown command %.40q; this ctl takes %s; write help to it, and read err", name, strings.Join(names, ", "))
}

// help answers the words that follow that verb.
func (t Target) help(text string) (string, error) {
	c, err := helpVerb().parse(t.subject, text)
	if err != nil {
		return "", err
	}
	if len(c.words) == 1 {
		v, err := t.find(c.words[0])
		return v.summary() + v.keyHelp(), err
	}
	var all strings.Builder
	for _, v := range t.allVerbs() {
		all.WriteString(v.summary())
	}
	return all.String(), nil
}

func (v verb) summary() string { return v.usage + "\n    " + v.about + "\n" }

func (v verb) keyHelp() string {
	if v.takesKey == nil {
		return ""
	}
	text := "The keys:\n"
	for _, key := range v.keys() {
		text += fmt.Sprintf("    %-13s %s", key.Name, strings.ReplaceAll(key.Help, "`", ""))
		switch {
		case key.Kind == wire.SwitchKey && strings.HasPrefix(key.Flag, "no-"): // its help is that of the flag
			text += ", if it is off (on or off)"
		case key.Kind == wire.SwitchKey:
			text += " (on or off)"
		case key.Default != "":
			text += " (default: " + key.Default + ")"
		}
		text += "\n"
	}
	return text
}

func (v verb) keys() []wire.Key {
	return slices.DeleteFunc(ops.Keys(), func(key wire.Key) bool { return !v.takesKey(key) })
}

func ofCreate(key wire.Key) bool { return key.Create }
func ofSet(key wire.Key) bool    { return key.Set }
func ofAgents(key wire.Key) bool { return key.Agent }
