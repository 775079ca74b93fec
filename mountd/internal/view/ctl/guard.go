package ctl

import (
	"context"
	"slices"
)

// A Command is one line, as its verb has understood it.
type Command struct {
	Verb  string
	Words []string // without the flags; none for a verb that takes free text
	Flags []string
}

// A Guard stands before every command. It refuses it, runs it with words of its
// choosing, or does the work itself.
type Guard func(ctx context.Context, command Command, run func(words []string) error) error

// Guarded returns the target for a client that may not do everything.
func (t Target) Guarded(guard Guard) Target {
	guarded := slices.Clone(t.verbs)
	for i, v := range t.verbs {
		if v.runText != nil {
			guarded[i].runText = func(ctx context.Context, text string) error {
				return guard(ctx, Command{Verb: v.name()}, func([]string) error { return v.runText(ctx, text) })
			}
			continue
		}
		guarded[i].run = func(ctx context.Context, c call) error {
			return guard(ctx, Command{Verb: v.name(), Words: c.words, Flags: c.flags}, func(words []string) error {
				c.words = words
				return v.run(ctx, c)
			})
		}
	}
	t.verbs = guarded
	return t
}
