package ctl

import (
	"context"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/outside"
	"harness/mountd/wire"
)

// Root returns the commands that concern no one sandbox.
func Root(host *sandbox.Host, world *outside.World) Target {
	return Target{report: host.Report, verbs: append(verbs{
		{usage: "create NAME [KEY=VALUE…]", least: 1, most: -1, run: func(_ context.Context, c call) error {
			plan, err := ParseCreate(c.words[0], c.words[1:])
			if err == nil {
				_, err = world.Create(plan)
			}
			return err
		}},
		{usage: "open KEY [prefix=P] [KEY=VALUE…]", least: 1, most: -1, run: func(ctx context.Context, c call) error {
			plan, err := parseOpen(c.words[0], c.words[1:])
			if err == nil {
				_, err = world.Open(ctx, plan)
			}
			return err
		}},
		{usage: "rm NAME", least: 1, most: 1, run: func(ctx context.Context, c call) error {
			// A shell's completion adds the slash.
			s, err := host.Get(strings.TrimSuffix(c.words[0], "/"))
			if err != nil {
				return err
			}
			return outside.Remove(context.WithoutCancel(ctx), s)
		}},
		secretVerb(world.Secrets(nil)),
		{usage: "rmi IMAGE", least: 1, most: 1, run: func(ctx context.Context, c call) error { return world.RemoveImage(ctx, c.words[0]) }},
		plain("gc", func(context.Context) error {
			_, err := host.GC()
			return err
		}),
		plain("check", func(context.Context) error { return host.Check() }),
	}, remoteVerbs(host, world)...)}
}

func parseOpen(key string, words []string) (outside.Plan, error) {
	var prefix string
	var rest []string
	for _, word := range words {
		if value, ok := strings.CutPrefix(word, "prefix="); ok {
			prefix = value
		} else {
			rest = append(rest, word)
		}
	}
	plan, err := ParseCreate(wire.KeyName(key, prefix), rest)
	plan.Settings.Key = key
	return plan, err
}

// ParseCreate reads the words that follow a new sandbox's name.
func ParseCreate(name string, words []string) (outside.Plan, error) {
	plan := outside.Plan{Order: sandbox.Order{Name: name, Shape: sandbox.DefaultShape()}}
	settings, err := parseSettings(words)
	if err == nil {
		err = applyAll(&plan, settings)
	}
	return plan, err
}

func (s setting) applyTo(plan *outside.Plan) (err error) {
	shape, settings, git := &plan.Shape, &plan.Settings, &plan.Settings.Git
	texts := map[string]*string{"image": &shape.Image, "net": &settings.Net, "workspace": &settings.Workspace, "setup": &plan.Setup,
		"persist": &plan.Persist, "git": &git.URL, "branch": &git.Branch, "base": &git.Base, "token": &git.Secret}
	switch s.key {
	case "backend":
		plan.Backend = strings.ToLower(s.value)
	case "cpus":
		shape.CPUs, err = parseCount(s.value)
	case "memory":
		shape.Memory, err = ParseSize(s.value)
	case "disk":
		shape.Disk, err = ParseSize(s.value)
	case "capabilities":
		shape.Capabilities = strings.Split(s.value, ",")
	case "env":
		settings.Env = append(settings.Env, s.value)
	case "timeout":
		settings.Timeout, err = parseLimit(s.value)
	case "depth":
		git.Depth, err = parseCount(s.value)
	case "push":
		git.PushOnExit, err = parseSwitch(s.value)
	default:
		if texts[s.key] == nil {
			return fs.Errorf(syscall.EINVAL, "unknown key %.40q; create takes image, cpus, memory, disk, backend, capabilities, net, env, timeout, "+
				"workspace, setup and persist; git with branch, base, depth, token and push; and for agents %s", s.key, agentKeys)
		}
		*texts[s.key] = s.value
	}
	if err != nil {
		return fs.Errorf(syscall.EINVAL, "%s: %w", s.key, err)
	}
	return nil
}
