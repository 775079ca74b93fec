package ctl

import (
	"cmp"
	"context"
	"regexp"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/outside"
)

// Sandbox returns the commands of one sandbox.
func Sandbox(s *sandbox.Sandbox, world *outside.World) Target {
	t := sandboxVerbs{s, world}
	return Target{report: s.Report, verbs: append(verbs{
		{usage: commitUsage, runText: t.commit},
		{usage: "checkout [-f] [--boot] REF, or checkout -b NAME [REF]", flags: []string{"-f", "--force", "--boot", "-b"},
			least: 1, most: 2, run: t.checkout},
		{usage: "branch [-f] NAME [REF], or branch -d NAME", flags: []string{"-f", "--force", "-d", "-D", "--delete"},
			least: 1, most: 2, run: t.branch},
		{usage: "fork NAME [REF]", least: 1, most: 2, run: func(ctx context.Context, c call) error {
			_, err := s.Fork(ctx, c.words[0], sandbox.ForkOptions{Ref: c.word(1)})
			return err
		}},
		{usage: "drop REF", least: 1, most: 1, run: func(ctx context.Context, c call) error { return s.Drop(ctx, c.words[0]) }},
		plain("prune", s.Prune),
		plain("pause", s.Pause),
		plain("resume", s.Resume),
		plain("stop", s.Stop),
		plain("start", s.Start),
		{usage: "set autocommit|push on|off, set idle|timeout TIME|off, or set net POLICY", least: 1, most: 3, run: t.set},
		{usage: "job JOB", least: 1, most: 1, run: func(_ context.Context, c call) error {
			_, err := s.NewJob(c.words[0])
			return err
		}},
		{usage: "resize COLS ROWS", least: 2, most: 2, run: t.resize},
	}, t.outside()...)}
}

type sandboxVerbs struct {
	s     *sandbox.Sandbox
	world *outside.World
}

const commitUsage = "commit [--if-head ID] [-m] [MESSAGE]"

func (t sandboxVerbs) commit(ctx context.Context, text string) error {
	options, err := parseCommit(text)
	if err == nil {
		_, err = t.s.Commit(ctx, options)
	}
	return err
}

var longOption = regexp.MustCompile(`^--[A-Za-z]`)

func parseCommit(text string) (sandbox.CommitOptions, error) {
	var options sandbox.CommitOptions
	word, rest := cutWord(text)
	if option, id, joined := strings.Cut(word, "="); option == "--if-head" {
		if !joined {
			id, rest = cutWord(rest)
		}
		// The link's target is as good as the ID, as it is what readlink gives.
		options.IfHead, text = strings.TrimPrefix(strings.Trim(id, `"'`), "commits/"), rest
		if options.IfHead == "" {
			return options, fs.Errorf(syscall.EINVAL, "--if-head lacks its ID; usage: %s", commitUsage)
		}
		word, rest = cutWord(text)
	}
	switch {
	case word == "-m":
		text = rest
	case longOption.MatchString(word):
		// A mistyped --if-head must not commit regardless.
		return options, fs.Errorf(syscall.EINVAL, "unknown option %.40q; put -m before a message that starts so; usage: %s", word, commitUsage)
	}
	options.Message = text
	return options, nil
}

func (t sandboxVerbs) checkout(ctx context.Context, c call) error {
	switch {
	case c.has("-b") && len(c.flags) > 1:
		return c.misuse("-b goes with no other option")
	case c.has("-b"):
		return t.s.Branch(ctx, c.words[0], sandbox.BranchOptions{Ref: c.word(1), Switch: true})
	case len(c.words) > 1:
		return c.misuse("there are too many arguments")
	}
	return t.s.Checkout(ctx, c.words[0], sandbox.CheckoutOptions{Force: c.has("-f") || c.has("--force"), Boot: c.has("--boot")})
}

func (t sandboxVerbs) branch(ctx context.Context, c call) error {
	if !c.has("-d") && !c.has("-D") && !c.has("--delete") {
		return t.s.Branch(ctx, c.words[0], sandbox.BranchOptions{Ref: c.word(1), Force: len(c.flags) > 0})
	}
	if len(c.words) > 1 {
		return c.misuse("-d takes one name")
	}
	return t.s.DeleteBranch(ctx, c.words[0])
}

// Setting returns the key and the value in the words of set.
func Setting(words []string) (key, value string) {
	key, value = cutWord(strings.Replace(strings.Join(words, " "), "=", " ", 1))
	return strings.ToLower(key), value
}

func (t sandboxVerbs) set(ctx context.Context, c call) error {
	key, value := Setting(c.words)
	switch key {
	case "net":
		return t.world.SetPolicy(ctx, t.s, value)
	case "push":
		on, err := parseSwitch(value)
		if err != nil {
			return err
		}
		return outside.SetPushOnExit(ctx, t.s, on)
	case "timeout":
		timeout, err := parseLimit(value)
		if err != nil {
			return err
		}
		return t.s.Set(ctx, func(settings *sandbox.Settings) { settings.Timeout = timeout })
	case "autocommit":
		on, err := parseSwitch(value)
		if err != nil {
			return err
		}
		return t.s.Set(ctx, func(settings *sandbox.Settings) { settings.Autocommit = on })
	case "idle":
		idle, err := parseLimit(value)
		if err != nil {
			return err
		}
		return t.s.Set(ctx, func(settings *sandbox.Settings) { settings.Idle = idle })
	}
	return c.misuse("unknown setting " + excerpt(key))
}

func (t sandboxVerbs) resize(ctx context.Context, c call) error {
	cols, colsErr := parseCount(c.words[0])
	rows, rowsErr := parseCount(c.words[1])
	size, sizeErr := sandbox.TerminalSize(cols, rows)
	if err := cmp.Or(colsErr, rowsErr, sizeErr); err != nil {
		return err
	}
	return t.s.Resize(ctx, size)
}
