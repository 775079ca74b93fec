package ops

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/workspace"
	"harness/mountd/wire"
)

// A key is a row of the table of keys: something that a sandbox has, and that
// create or set may take.
type key struct {
	name string
	use  use // where it may be given; nowhere for one that is only shown
	// open says where a token for named sandboxes may give it too.
	open use
	// privileged, if set, names what in a value needs an unlimited caller even so.
	privileged func(value string) string

	kind        wire.KeyKind
	flag, short string // on the command line, if not the name; and as one letter
	help, usual string // help has the value's name in backquotes; usual is the default

	// apply is called for each value, in order.
	apply func(d *draft, value string) error
	// instead says what to do, where set does not take the key and create is not the only way.
	instead string
	// changed, if set, makes a running sandbox follow a value that set has stored.
	changed func(*call)
	// forFork, if set, edits a fork's copy of the settings. Else it gets the value as it is.
	forFork func(*sandbox.Settings)

	// show returns the values of the key's lines in ctl.
	show func(*shown) []string
	// value, if set, reads the key for Settings, in place of show.
	value func(*shown) []string
	// public shows its lines to limited callers too.
	public bool
}

// A use is a set of the operations that take keys.
type use int

const (
	atCreate use = 1 << iota
	bySet
	byAgent // those that are about agents alone
)

// A draft is a sandbox as keys change it, before anything is made or stored.
// Under set, only its Settings, size and agent count.
type draft struct {
	sandbox.Order
	workspace workspace.Plan
	agent     wire.AgentSettings
	existing  *sandbox.Sandbox // nil under create
	by        string           // the caller, as a removal would remember them
}

// shown is a sandbox at the instant that its ctl is read.
type shown struct {
	*call
	sandbox.Info
}

// keyTable is in the order of ctl's lines.
func keyTable() []key {
	return slices.Concat(stateKeys(), shapeKeys(), settingKeys(), ttlKeys(), workspaceKeys(), attachmentKeys(), agentKeys())
}

// Keys describes those that create or set takes, for help and for flags.
func Keys() []wire.Key {
	var keys []wire.Key
	for _, k := range keyTable() {
		if k.use != 0 {
			keys = append(keys, wire.Key{Name: k.name, Flag: cmp.Or(k.flag, k.name), Short: k.short, Kind: cmp.Or(k.kind, wire.TextKey), Help: k.help, Default: k.usual,
				Create: k.use&atCreate != 0, Set: k.use&bySet != 0, Limited: k.open != 0, Agent: slices.ContainsFunc(agentKeys(), named(k.name))})
		}
	}
	return keys
}

func named(name string) func(key) bool { return func(k key) bool { return k.name == name } }

// checkKeys refuses those that are unknown, or beyond the caller's rights.
func (c *call) checkKeys(given wire.Keys, where use) error {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		at := slices.IndexFunc(c.keys, func(k key) bool { return k.name == name && k.use&where != 0 })
		if at < 0 {
			return c.errUnknownKey(name, where)
		}
		if what := c.keys[at].needsUnlimited(given[name], where); what != "" {
			if err := c.caller.checkUnlimited(what); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k key) needsUnlimited(values []string, where use) (what string) {
	if k.open&where == 0 {
		return k.name
	}
	for _, value := range values {
		if k.privileged != nil {
			what = cmp.Or(what, k.privileged(value))
		}
	}
	return what
}

func (c *call) errUnknownKey(name string, where use) error {
	var known []string
	for _, k := range c.keys {
		if k.use&where != 0 {
			known = append(known, k.name)
		} else if k.name == name && k.use&atCreate != 0 {
			return fs.Errorf(syscall.EINVAL, "set does not take %s; %s", name, cmp.Or(k.instead, "it can be given only at create"))
		}
	}
	if where != atCreate {
		return fs.Errorf(syscall.EINVAL, "unknown setting %.40q; set takes %s", name, strings.Join(known, ", "))
	}
	return fs.Errorf(syscall.EINVAL, "unknown key %.40q; create takes %s", name, strings.Join(known, ", "))
}

// applyKeys takes keys that have been checked.
func (c *call) applyKeys(d *draft, given wire.Keys) error {
	d.by = c.remover()
	for _, k := range c.keys {
		if k.use == 0 { // "branch" is both a line of ctl and, apart from that, a key of create
			continue
		}
		for _, value := range given[k.name] {
			if err := k.apply(d, value); err != nil {
				return Blame(k.name, err)
			}
		}
	}
	return nil
}

// inherit edits the copy of its source's settings that a fork gets.
func (s *Service) inherit(settings *sandbox.Settings) {
	for _, k := range s.keys {
		if k.forFork != nil {
			k.forFork(settings)
		}
	}
}

// read returns the values that a key has, as create or set would take them.
func (k key) read(s *shown) []string {
	switch {
	case k.value != nil:
		return k.value(s)
	case k.show != nil:
		return slices.DeleteFunc(slices.Clone(k.show(s)), func(value string) bool { return value == noValue })
	}
	return nil
}

const noValue = "-"

// parsed makes the apply of a key whose value is read into one field.
func parsed[T any](parse func(string) (T, error), field func(*draft) *T) func(*draft, string) error {
	return func(d *draft, value string) (err error) {
		*field(d), err = parse(value)
		return err
	}
}

// text is parsed for a value that is kept as it was given.
func text(field func(*draft) *string) func(*draft, string) error {
	return parsed(func(value string) (string, error) { return value, nil }, field)
}

// always shows one line, with "-" for an empty value.
func always(value func(*shown) string) func(*shown) []string {
	return func(s *shown) []string { return []string{cmp.Or(value(s), noValue)} }
}

// ifSet shows one line, or none for an empty value.
func ifSet(value func(*shown) string) func(*shown) []string {
	return func(s *shown) []string { return unlessEmpty(value(s)) }
}

func unlessEmpty(value string) []string {
	if value == "" {
		return nil
	}
	return []string{value}
}

// when returns the value, or "" if the condition does not hold.
func when(condition bool, value string) string {
	if condition {
		return value
	}
	return ""
}

// appended makes the apply of a key whose values add up to a list.
func appended(field func(*draft) *[]string) func(*draft, string) error {
	return func(d *draft, value string) error {
		*field(d) = append(slices.Clip(*field(d)), value)
		return nil
	}
}
