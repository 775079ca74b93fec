package ops

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

func settingRows() []Operation {
	return []Operation{
		row(Describe{}, Reading),
		// Variables may be secret, so they are for those who could print them.
		row(Settings{}, Managing),
		row(Set{}, Managing),
		row(Env{}, Managing),
	}
}

// A Line is a key and one of its values, as ctl shows them.
type Line struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Describe returns the lines of a sandbox's ctl that the caller may know.
type Describe struct{ On }

func (Describe) run(c *call) (lines []Line, err error) {
	s := &shown{c, c.sandbox.Info()}
	for _, k := range c.keys {
		if k.show != nil && (k.public || c.caller.unlimited()) {
			lines = append(lines, describeAll(k.show(s), func(value string) Line { return Line{k.name, value} })...)
		}
	}
	return lines, nil
}

// Settings returns the keys' values, the shares and the ports. A token for named
// sandboxes gets only the keys that it may give.
type Settings struct{ On }

func (Settings) run(c *call) (wire.Settings, error) {
	s := &shown{c, c.sandbox.Info()}
	settings := s.Settings
	out := wire.Settings{Keys: wire.Keys{}, Env: settings.Env, TimeoutMS: settings.Timeout.Milliseconds(),
		Persist: cmp.Or(when(settings.Disposable, "workspace"), "sandbox")}
	for _, k := range c.keys {
		if k.use != 0 && (k.open != 0 || c.caller.unlimited()) {
			out.Keys.Add(k.name, k.read(s)...)
		}
	}
	if c.caller.unlimited() {
		out.Net = c.features.Network.Policy(c.sandbox).String()
		out.Workspace, out.Git, out.Key = settings.Workspace, wire.Git(settings.Git), settings.Key
		out.Shares = describeAll(settings.Shares, func(s sandbox.Share) wire.Share { return wire.Share(s) })
		out.Ports = describeAll(settings.Forwards, describePort)
	}
	return out, nil
}

// Set changes keys: all of them, or none.
type Set struct {
	On
	wire.Set
	OfAgents bool `json:"of_agents,omitempty"` // the keys are the agents', so network cannot be taken for net
}

func (r Set) run(c *call) (wire.Changed, error) {
	if len(r.Keys) == 0 {
		return wire.Changed{}, errMissing("keys")
	}
	where := bySet
	if r.OfAgents {
		where = byAgent
	}
	return c.change(withNoneEmpty(r.Keys), where)
}

func (c *call) set(keys wire.Keys, where use) error {
	_, err := c.change(keys, where)
	return err
}

func (c *call) change(keys wire.Keys, where use) (wire.Changed, error) {
	if err := c.checkKeys(keys, where); err != nil {
		return wire.Changed{}, err
	}
	user, err := c.checkedUser(keys)
	if err != nil {
		return wire.Changed{}, err
	}
	var before sandbox.Size
	resized, err := c.sandbox.Reshape(c.ctx, func(settings *sandbox.Settings, size *sandbox.Size) error {
		before = *size
		d := &draft{Order: sandbox.Order{Settings: *settings, Shape: sandbox.Shape{CPUs: size.CPUs, Memory: size.Memory, Disk: size.Disk}}, existing: c.sandbox}
		err := c.applyKeys(d, keys)
		if err == nil && !reflect.ValueOf(d.agent).IsZero() {
			err = c.features.Agents.Apply(&d.Settings.Agent, d.agent)
		}
		*settings, *size = d.Settings, sandbox.SizeOf(d.Shape)
		return err
	})
	if err != nil {
		return wire.Changed{}, err
	}
	for _, k := range c.keys {
		if k.changed != nil && len(keys[k.name]) > 0 {
			k.changed(c)
		}
	}
	return c.describeChange(before, resized), c.setUser(user)
}

// Env changes the variables of later jobs.
type Env struct {
	On
	wire.Env
}

func (r Env) run(c *call) (wire.Done, error) {
	if len(r.Set)+len(r.Unset) == 0 {
		return done(errMissing("set or unset"))
	}
	return done(c.sandbox.Set(c.ctx, func(settings *sandbox.Settings) {
		for _, name := range r.Unset {
			settings.Env = withoutVariable(settings.Env, name)
		}
		for _, pair := range r.Set {
			settings.Env = append(withoutVariable(settings.Env, pair), pair)
		}
	}))
}

// withoutVariable takes KEY or KEY=VALUE.
func withoutVariable(env []string, word string) []string {
	name, _, _ := strings.Cut(word, "=")
	return slices.DeleteFunc(slices.Clone(env), func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
}
