package ctl

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/outside"
	"harness/mountd/internal/feature/remote"
)

const (
	pushUsage   = "[-f] [REMOTE[/NAME]]"
	pullUsage   = "[--boot] [REMOTE[/NAME]]"
	exportUsage = "FILE [REF] [format=harness|tar|oci]"
	orderUsage  = "[NEW-NAME] [branch=BRANCH] [net=POLICY] [backend=BACKEND]"
)

// remoteVerbs returns the root's commands that move history between hosts.
// Those about one sandbox are that sandbox's own, with its name first.
func remoteVerbs(host *sandbox.Host, world *outside.World) verbs {
	remotes := world.Remotes()
	all := verbs{
		{usage: "remote add [-f] NAME URL, or remote rm NAME", flags: []string{"-f", "--force"}, least: 2, most: 3,
			run: func(ctx context.Context, c call) error {
				switch action := strings.ToLower(c.words[0]); {
				case action == "add" && len(c.words) == 3:
					return remotes.Add(c.words[1], c.words[2], len(c.flags) > 0)
				case (action == "rm" || action == "remove") && len(c.words) == 2:
					return remotes.Remove(ctx, c.words[1])
				}
				return c.misuse("give add with a name and a URL, or rm with a name")
			}},
		{usage: "clone [--boot] [--lazy] REMOTE/NAME " + orderUsage, flags: []string{"--boot", "--lazy"}, least: 1, most: -1,
			run: func(_ context.Context, c call) error { return arrive(c, remotes.Clone) }},
		{usage: "import [--boot] FILE " + orderUsage, flags: []string{"--boot"}, least: 1, most: -1,
			run: func(_ context.Context, c call) error { return arrive(c, remotes.ImportFile) }},
		plain("fetch", remotes.Fetch),
	}
	for i, v := range (transfers{world: world}).verbs() {
		_, rest := cutWord(v.usage)
		v.usage, v.least, v.most = v.name()+" SANDBOX "+rest, v.least+1, v.most+1
		v.run = func(ctx context.Context, c call) error {
			s, err := host.Get(strings.TrimSuffix(c.words[0], "/"))
			if err != nil {
				return err
			}
			c.words = c.words[1:]
			return transfers{s: s, world: world}.verbs()[i].run(ctx, c)
		}
		all = append(all, v)
	}
	return all
}

func arrive(c call, from func(string, remote.Order) (*sandbox.Sandbox, error)) error {
	order := remote.Order{Boot: c.has("--boot"), Lazy: c.has("--lazy")}
	var err error
	order.Name, err = c.optional(map[string]*string{"branch": &order.Branch, "net": &order.Net, "backend": &order.Backend})
	if err == nil {
		order.Backend = strings.ToLower(order.Backend)
		_, err = from(c.words[0], order)
	}
	return err
}

// optional reads what follows the first word: maybe a word, and then KEY=VALUE words.
func (c call) optional(keys map[string]*string) (word string, err error) {
	rest := c.words[1:]
	if len(rest) > 0 && !strings.Contains(rest[0], "=") && !strings.HasPrefix(c.word(2), "=") {
		word, rest = rest[0], rest[1:]
	}
	settings, err := parseSettings(rest)
	for _, s := range settings {
		if keys[s.key] == nil {
			return "", c.misuse("unknown key " + excerpt(s.key))
		}
		*keys[s.key] = s.value
	}
	return word, err
}

// transfers are the commands that move one sandbox's history.
type transfers struct {
	s     *sandbox.Sandbox
	world *outside.World
	// orGit makes a push that names no remote git's, if the sandbox has a clone.
	orGit bool
}

func (t transfers) verbs() verbs {
	return verbs{
		{usage: "push " + pushUsage, flags: []string{"-f", "--force"}, most: 1, run: func(ctx context.Context, c call) error {
			if !t.orGit || len(c.words) > 0 || t.s.Info().Settings.Git.URL == "" {
				return t.world.Remotes().Push(ctx, t.s, c.word(0), len(c.flags) > 0)
			}
			if len(c.flags) > 0 {
				return fs.Errorf(syscall.EINVAL, "without a remote this pushes the git clone, and never by force; name a remote to push the sandbox")
			}
			return outside.Push(ctx, t.s)
		}},
		{usage: "pull " + pullUsage, flags: []string{"--boot"}, most: 1, run: func(ctx context.Context, c call) error {
			return t.world.Remotes().Pull(ctx, t.s, c.word(0), c.has("--boot"))
		}},
		{usage: "export " + exportUsage, least: 1, most: 5, run: t.export},
	}
}

func (t transfers) export(_ context.Context, c call) error {
	var format string
	ref, err := c.optional(map[string]*string{"format": &format})
	if err != nil {
		return err
	}
	export, err := t.world.Remotes().Export(t.s, ref, format)
	if err != nil {
		return err
	}
	return t.world.Remotes().Save(export, c.words[0])
}

// DescribeRemotes returns more of what reading the root's ctl gives, for those
// who may know the host's folders.
func DescribeRemotes(world *outside.World) string {
	var text strings.Builder
	var sent, fetched int64
	remotes := world.Remotes().List()
	for _, info := range remotes {
		sent, fetched = sent+info.Sent, fetched+info.Fetched
		fmt.Fprintln(&text, "remote", info.Name, OneLine(shellquote.Join(info.URL)))
	}
	for _, info := range slices.DeleteFunc(slices.Clone(remotes), func(info remote.Info) bool { return info.Download == "" }) {
		fmt.Fprintln(&text, strings.TrimSpace(fmt.Sprint("download ", info.Name, " ", info.Download, " ", OneLine(info.Problem))))
	}
	if len(remotes) > 0 {
		fmt.Fprintf(&text, "sent %d\nfetched %d\n", sent, fetched)
	}
	return text.String()
}
