package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"harness/cmd/harness/internal/devimage"
	"harness/fs"
	"harness/mountd/image"
	"harness/mountd/wire"
	"harness/vmm"
)

func (s *server) sandboxTools() []tool {
	return []tool{
		define(s, "list", reads, "List the sandboxes that you may use.", s.list),
		define(s, "create", changes, "Make a running sandbox. The images are "+strings.Join(s.Images, ", ")+"; the first is the default.", s.create),
		define(s, "fork", changes, "Make a new running sandbox that is a copy of one, with its files and, unless it is a container, its memory and processes.", s.fork),
		define(s, "remove", changes, "Destroy a sandbox that you made, and its history.", s.remove),
	}
}

func describe(box wire.Sandbox) string {
	line := fmt.Sprintf("%s: %s, image %s, branch %s, head %.12s, commands start in %s as %s",
		box.Name, box.State, box.Image, cmp.Or(box.Branch, "(none)"), box.Head, box.WorkDir, box.User)
	if (vmm.Platform{VMM: box.Backend}).DiskOnly() {
		line += ", a container: its commits and forks have its files, and no memory or processes"
	}
	if len(box.Capabilities) > 0 {
		line += ", capabilities " + strings.Join(box.Capabilities, ",")
	}
	return line + describeTracking(box)
}

type listInput struct {
	Labels []string `json:"labels,omitempty" jsonschema:"only those with each KEY=VALUE or KEY"`
	Stats  bool     `json:"stats,omitempty" jsonschema:"add CPU, memory, disk and traffic"`
}

func (s *server) list(ctx context.Context, in listInput) ([]sdk.Content, error) {
	all, err := s.Daemon.Sandboxes(ctx, in.Labels...)
	var stats []wire.Stats
	if err == nil && in.Stats {
		stats, err = s.Daemon.Top(ctx, in.Labels...)
	}
	var lines []string
	for _, box := range all {
		if s.offers(box) {
			lines = append(lines, describe(box)+describeStats(box, stats))
		}
	}
	return sayLines(lines, "There are none."), err
}

type createInput struct {
	tracking
	Name         string   `json:"name,omitempty" jsonschema:"generated if left out"`
	Image        string   `json:"image,omitempty" jsonschema:"dev has Python, Node, a C compiler and everyday tools"`
	User         string   `json:"user,omitempty" jsonschema:"who runs its commands; the image's user or root if left out"`
	CPUs         int      `json:"cpus,omitempty" jsonschema:"1 if left out"`
	Memory       string   `json:"memory,omitempty" jsonschema:"such as 512M; 1G if left out"`
	Disk         string   `json:"disk,omitempty" jsonschema:"8G if left out"`
	Capabilities []string `json:"capabilities,omitempty" jsonschema:"computer_use gives it a desktop with a browser"`
}

// Neither create nor fork gives up when its call is cancelled: the daemon would
// finish all the same, and the sandbox would be nobody's.
func (s *server) create(ctx context.Context, in createInput) ([]sdk.Content, error) {
	ctx = context.WithoutCancel(ctx)
	keys := in.keys()
	if in.User != "" {
		keys.Add("user", in.User)
	}
	box, err := s.withImage(ctx, in, func(image string) (wire.Sandbox, error) {
		return s.Daemon.Create(ctx, wire.Create{Name: in.Name, Image: image, CPUCores: in.CPUs, Net: s.Net, Keys: keys,
			Memory: wire.ByteSize(in.Memory), Disk: wire.ByteSize(in.Disk), Capabilities: in.Capabilities})
	})
	if err != nil {
		return nil, err
	}
	s.made.add(box.ID, false)
	about(ctx, box.Name)
	return say(strings.Join(append([]string{describe(box)}, box.Notes...), "\n")), nil
}

// withImage calls create with the image that was asked for, or the default one.
func (s *server) withImage(ctx context.Context, in createInput, create func(string) (wire.Sandbox, error)) (wire.Sandbox, error) {
	asked := strings.TrimSpace(in.Image)
	switch {
	case asked == "" && s.Images[0] == image.Dev && slices.Contains(s.Images, devimage.Plain):
		return devimage.Create(ctx, s.Daemon, in.Disk, create)
	case asked != "" && !slices.Contains(s.Images, asked):
		return wire.Sandbox{}, fs.Errorf(syscall.EPERM, "the image %.200q is not on offer; use one of %s", asked, strings.Join(s.Images, ", "))
	}
	return create(cmp.Or(asked, s.Images[0]))
}

type forkInput struct {
	target
	tracking
	Name      string `json:"name,omitempty" jsonschema:"of the copy; generated if left out"`
	Ref       string `json:"ref,omitempty" jsonschema:"the commit or branch to copy; this instant if left out"`
	NoHistory bool   `json:"no_history,omitempty" jsonschema:"give the copy none of the earlier commits; it can then not be merged back"`
	Count     int    `json:"count,omitempty" jsonschema:"make so many copies, NAME-1 and so on: all of them, or none"`
}

func (s *server) fork(ctx context.Context, in forkInput) ([]sdk.Content, error) {
	box, err := s.findAt(ctx, in.target, &in.Ref)
	if err != nil {
		return nil, err
	}
	if in.Count != 0 {
		return s.forkMany(ctx, box, in)
	}
	fork, err := s.Daemon.Fork(context.WithoutCancel(ctx), box.ID, wire.Fork{Name: in.Name, Ref: in.Ref, NoHistory: in.NoHistory, Keys: in.keys()})
	if err != nil {
		return nil, err
	}
	s.made.add(fork.ID, true)
	s.views.inherit(fork.ID, box.ID)
	about(ctx, fork.Name)
	return say(describe(fork) + ", forked from " + box.Name), nil
}

type removeInput struct {
	Sandbox string `json:"sandbox" jsonschema:"its name"`
}

func (s *server) remove(ctx context.Context, in removeInput) ([]sdk.Content, error) {
	if strings.TrimSpace(in.Sandbox) == "" {
		return nil, fs.Errorf(syscall.EINVAL, "sandbox is empty; name the one to remove")
	}
	box, err := s.find(ctx, target(in))
	if err != nil {
		return nil, err
	}
	if !s.made.has(box.ID) {
		return nil, fs.Errorf(syscall.EPERM, "you did not make %s, so only the user may remove it", box.Name)
	}
	_, err = s.Daemon.Remove(ctx, box.ID)
	return say("Removed " + box.Name + "."), err
}
