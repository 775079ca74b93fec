package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"harness/fs"
	"harness/mountd/wire"
)

// maxForks is how many one call may ask for. The answer has room for a few lines of each.
const maxForks = 100

func (s *server) trialTools() []tool {
	return []tool{
		define(s, "map", changes, "Run a script in many forks of a sandbox at once, and get each one's exit code and the end of its output. "+
			"Each finds its number, from 1, in HARNESS_INDEX, and its input in HARNESS_INPUT. Forks that are not kept are deleted.", s.mapOver),
		define(s, "bisect", changes, "Find the first commit at which a script fails, by running it in forks. The sandbox stays as it is. "+
			"As for git bisect run, exit 0 is good, 125 skips, and the rest up to 127 is bad.", s.bisect),
	}
}

type trialInput struct {
	target
	Command string `json:"command" jsonschema:"the script"`
	Cwd     string `json:"cwd,omitempty"`
	Seconds int    `json:"timeout_seconds,omitempty" jsonschema:"of each run; 120 if left out"`
}

func (in trialInput) run() runInput { return runInput{Command: in.Command, Seconds: in.Seconds} }

func (in trialInput) timeoutMS() int64 { return int64(cmp.Or(in.Seconds, defaultSeconds)) * 1000 }

type mapInput struct {
	trialInput
	Count     int      `json:"count,omitempty" jsonschema:"how many forks, up to 100; give this or inputs"`
	Inputs    []string `json:"inputs,omitempty" jsonschema:"one for each fork"`
	Parallel  int      `json:"parallel,omitempty" jsonschema:"how many at once; the host's CPUs if left out"`
	Score     string   `json:"score,omitempty" jsonschema:"a script that decides whether each passed, on a fresh boot of the disk that it left"`
	User      string   `json:"user,omitempty" jsonschema:"who runs the command; the sandbox's user if left out"`
	ScoreUser string   `json:"score_user,omitempty" jsonschema:"who runs the score; the sandbox's user if left out"`
	Keep      string   `json:"keep,omitempty" jsonschema:"which forks stay: first (to pass, which ends the rest), passed, failed or all; none if left out"`
	Ref       string   `json:"ref,omitempty" jsonschema:"the commit or branch to copy; this instant if left out"`
}

// forkMany is the tool fork with a count.
func (s *server) forkMany(ctx context.Context, box wire.Sandbox, in forkInput) ([]sdk.Content, error) {
	if err := checkForks(in.Count); err != nil {
		return nil, err
	}
	forks, err := s.Daemon.ForkMany(context.WithoutCancel(ctx), box.ID, wire.ForkMany{Keys: in.keys(), Count: in.Count, Prefix: in.Name, Ref: in.Ref, NoHistory: in.NoHistory})
	if err != nil {
		return nil, err
	}
	for _, fork := range forks {
		s.made.add(fork.ID, true)
		s.views.inherit(fork.ID, box.ID)
	}
	return say(fmt.Sprintf("Forked %s to %s from %s. Each is like %s", forks[0].Name, forks[len(forks)-1].Name, box.Name, describe(forks[0]))), nil
}

func checkForks(count int) error {
	if count > maxForks {
		return fs.Errorf(syscall.E2BIG, "one call makes at most %d forks", maxForks)
	}
	return nil
}

func (s *server) mapOver(ctx context.Context, in mapInput) ([]sdk.Content, error) {
	count := max(1, in.Count, len(in.Inputs))
	if err := cmp.Or(in.run().check(), checkForks(count)); err != nil {
		return nil, err
	}
	box, err := s.findAt(ctx, in.target, &in.Ref)
	if err != nil {
		return nil, err
	}
	sections, room := make([]string, count), maxAnswer/count
	sum, err := s.Daemon.Map(ctx, box.ID, wire.Map{Command: wire.Command{Script: in.Command}, Count: in.Count, Inputs: in.Inputs, Parallel: in.Parallel,
		Score: wire.Command{Script: in.Score}, User: in.User, ScoreUser: in.ScoreUser,
		Keep: wire.Keep(in.Keep), Ref: in.Ref, Cwd: in.Cwd, Env: in.run().variables(), TimeoutMS: in.timeoutMS(), MaxOutput: room},
		func(result wire.MapResult) error {
			if result.Kept {
				s.made.add(result.SandboxID, true)
				s.views.inherit(result.SandboxID, box.ID)
			}
			sections[result.Index-1] = describeRollout(result, room)
			return nil
		})
	sections = slices.DeleteFunc(sections, func(section string) bool { return section == "" })
	switch {
	case err == nil:
		return sayLines(slices.Insert(sections, 0, fmt.Sprintf("%d of %d passed.", sum.Passed, sum.Count)), ""), nil
	case len(sections) > 0:
		err = fmt.Errorf("%w\n%s", err, strings.Join(sections, "\n"))
	}
	return nil, err
}

// describeRollout leaves room for every verdict, however much is printed.
func describeRollout(result wire.MapResult, room int) string {
	const forVerdict = 160
	line, output := fmt.Sprintf("== %d %s: %s", result.Index, result.Outcome(), describeExit(result.ExecResult)), result.Stdout+result.Stderr
	if result.Score != nil {
		line, output = line+", score "+describeExit(*result.Score), output+result.Score.Stdout+result.Score.Stderr
	}
	if result.Kept {
		line += ", kept as " + result.Sandbox
	}
	output += strings.Join(append(result.Notes, result.Error), "\n")
	return strings.TrimSpace(line + "\n" + clip(output, room-forVerdict))
}

func describeExit(result wire.ExecResult) string {
	if result.TimedOut {
		return "timeout"
	}
	return fmt.Sprint("exit code ", result.ExitCode)
}

type bisectInput struct {
	trialInput
	Good string `json:"good" jsonschema:"a commit or branch at which the script passes"`
	Bad  string `json:"bad" jsonschema:"a later one at which it fails"`
}

func (s *server) bisect(ctx context.Context, in bisectInput) ([]sdk.Content, error) {
	if err := in.run().check(); err != nil {
		return nil, err
	}
	box, err := s.findAt(ctx, in.target, &in.Good, &in.Bad)
	if err != nil {
		return nil, err
	}
	var tests []string
	var last, lastBad string // outputs
	found, err := s.Daemon.Bisect(ctx, box.ID, wire.Bisect{Good: in.Good, Bad: in.Bad, Command: wire.Command{Script: in.Command}, Cwd: in.Cwd,
		Env: in.run().variables(), TimeoutMS: in.timeoutMS(), MaxOutput: maxAnswer / 4},
		func(result wire.BisectResult) error {
			tests = append(tests, fmt.Sprintf("%.12s is %s: %s", result.Commit.ID, result.Verdict, describeExit(result.ExecResult)))
			if last = result.Stdout + result.Stderr; result.Verdict == wire.Bad {
				lastBad = last
			}
			return nil
		})
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, last)
	}
	lines := []string{"The first bad commit is:"}
	if found.FirstBad == nil {
		lines[0] = "With those that were skipped, any of these may be the first bad commit:"
	}
	for _, commit := range found.Candidates {
		lines = append(lines, fmt.Sprintf("%.12s %.200q", commit.ID, commit.Message))
	}
	if found.Note != "" {
		lines = append(lines, "Note: "+found.Note)
	}
	return sayLines(slices.Concat(lines, []string{"Tested:"}, tests, []string{"Output at the earliest bad one:", lastBad}), ""), nil
}
