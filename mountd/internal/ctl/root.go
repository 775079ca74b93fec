package ctl

import (
	"context"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/sandbox"
)

// Root returns the commands that concern no one sandbox.
func Root(host *sandbox.Host) Target {
	return Target{report: host.Report, verbs: verbs{
		{usage: "create NAME [KEY=VALUE…]", least: 1, most: -1, run: func(_ context.Context, c call) error {
			shape, backend, err := parseCreate(c.words[1:])
			if err == nil {
				_, err = host.Create(c.words[0], shape, backend)
			}
			return err
		}},
		{usage: "rm NAME", least: 1, most: 1, run: func(_ context.Context, c call) error {
			// A shell's completion adds the slash.
			done, err := host.Remove(strings.TrimSuffix(c.words[0], "/"))
			if err != nil {
				return err
			}
			return <-done
		}},
		plain("gc", func(context.Context) error {
			_, err := host.GC()
			return err
		}),
		plain("check", func(context.Context) error { return host.Check() }),
	}}
}

func parseCreate(words []string) (shape sandbox.Shape, backend string, err error) {
	shape = sandbox.DefaultShape()
	settings, err := parseSettings(words)
	for _, s := range settings {
		switch s.key {
		case "image":
			shape.Image = s.value
		case "backend":
			backend = strings.ToLower(s.value)
		case "cpus":
			shape.CPUs, err = parseCount(s.value)
		case "memory":
			shape.Memory, err = ParseSize(s.value)
		case "disk":
			shape.Disk, err = ParseSize(s.value)
		default:
			return shape, "", fs.Errorf(syscall.EINVAL, "unknown key %.40q; create takes image, cpus, memory, disk and backend", s.key)
		}
		if err != nil {
			return shape, "", fs.Errorf(syscall.EINVAL, "%s: %w", s.key, err)
		}
	}
	return shape, backend, err
}
