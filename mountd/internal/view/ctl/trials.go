package ctl

import (
	"cmp"
	"encoding/json"
	"io"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// The results share about this much of each output between them, as they are read whole.
const (
	allOutput               = 4 << 20
	leastOutput, mostOutput = 256, 256 << 10
)

// WithResults returns the target with a place for what map and bisect find.
func (t Target) WithResults(create func() (io.WriteCloser, error)) Target {
	t.createResults = create
	return t
}

func trialVerbs() []verb {
	return []verb{
		{usage: "map -n N|input=LINE… [-j J] [keep=first|failed] [score=SCRIPT] [KEY=VALUE…] -- CMD [ARG…]",
			about:    "run a command in many forks, and list how each ended in results; it also takes score_user, prefix, ref, cwd, user, env and timeout",
			takesKey: isForkKey,
			flags:    []string{"--no-history"}, counts: []string{"-n", "-j"}, most: -1, takesPaths: true, hasResults: true, request: mapOver},
		{usage: "bisect GOOD BAD [KEY=VALUE…] -- CMD [ARG…]",
			about:    "find the first commit in whose fork a command fails, and name it in results",
			takesKey: isForkKey,
			least:    2, most: -1, takesPaths: true, hasResults: true, request: bisect},
	}
}

// parseTrial reads the command and the keys that both verbs take. It hands each pair to own first.
func (c call) parseTrial(words []string, own func(pair) bool) (command wire.Exec, keys wire.Keys, err error) {
	if len(c.paths) == 0 {
		return command, nil, c.misuse("give a command after --")
	}
	command, keys = wire.Exec{Command: wire.Command{Args: c.paths}, Env: map[string]string{}}, wire.Keys{}
	pairs, err := parsePairs(words)
	for _, p := range pairs {
		switch name, value, isPair := strings.Cut(p.value, "="); {
		case own(p):
		case p.key == "cwd":
			command.Cwd = p.value
		case p.key == "user":
			command.User = p.value
		case p.key == "env" && isPair:
			command.Env[name] = value
		case p.key == "env":
			return command, nil, c.misuse("env takes KEY=VALUE")
		case p.key == "timeout":
			if command.TimeoutMS, err = parseMilliseconds(p.value); err != nil {
				return command, nil, err
			}
		default:
			keys.Add(p.key, describeKey(p.key).Parse(p.value)...)
		}
	}
	return command, keys, err
}

func mapOver(c call) (ops.Request, error) {
	body := wire.Map{Count: c.counts["-n"], Parallel: c.counts["-j"], NoHistory: c.has("--no-history")}
	texts := map[string]*string{"keep": (*string)(&body.Keep), "score": &body.Score.Script, "score_user": &body.ScoreUser,
		"prefix": &body.Prefix, "ref": &body.Ref}
	var inputErr error
	command, keys, err := c.parseTrial(c.words, func(p pair) bool {
		if p.key == "input" {
			lines, err := wire.InputLines([]byte(p.value))
			body.Inputs, inputErr = append(body.Inputs, lines...), cmp.Or(inputErr, err)
		} else if texts[p.key] != nil {
			*texts[p.key] = p.value
		}
		return p.key == "input" || texts[p.key] != nil
	})
	body.Command, body.Cwd, body.User, body.Env, body.TimeoutMS, body.Keys = command.Command, command.Cwd, command.User, command.Env, command.TimeoutMS, keys
	body.MaxOutput = min(mostOutput, max(leastOutput, allOutput/max(1, body.Count, len(body.Inputs))))
	return ops.Map{On: c.on, Map: body}, cmp.Or(err, inputErr)
}

func bisect(c call) (ops.Request, error) {
	command, keys, err := c.parseTrial(c.words[2:], func(pair) bool { return false })
	return ops.Bisect{On: c.on, Bisect: wire.Bisect{Good: c.words[0], Bad: c.words[1], Command: command.Command, Keys: keys,
		Cwd: command.Cwd, User: command.User, Env: command.Env, TimeoutMS: command.TimeoutMS, MaxOutput: mostOutput}}, err
}

// runTrials does the work of a result that is ops.Trials. The line fails unless the answer is a plain yes.
func (t Target) runTrials(result any) error {
	switch trials := result.(type) {
	case ops.Trials[wire.MapResult, wire.Mapped]:
		sum, err := writeTrials(t, trials)
		if err == nil && !sum.OK {
			return fs.Errorf(syscall.ENOEXEC, "%d of %d failed; see results", sum.Failed, sum.Count)
		}
		return err
	case ops.Trials[wire.BisectResult, wire.Bisected]:
		found, err := writeTrials(t, trials)
		if err == nil && found.FirstBad == nil {
			return fs.Errorf(syscall.ENOEXEC, "with those that were skipped, any of %d commits may be the first bad one; see results", len(found.Candidates))
		}
		return err
	}
	return nil
}

// noteRefusal keeps an earlier run's results from passing for those of a line that was refused.
func (t Target) noteRefusal(name string, refusal error) {
	if v, err := t.find(name); err == nil && v.hasResults {
		_, _ = writeTrials(t, func(func(wire.Done)) (wire.Done, error) { return wire.Done{}, refusal }) // the line fails in any case
	}
}

// writeTrials writes the lines that the API would send.
func writeTrials[Result, Sum any](t Target, trials ops.Trials[Result, Sum]) (sum Sum, err error) {
	if t.createResults == nil {
		return sum, fs.Errorf(syscall.ENOTSUP, "it answers in the tree's file results; from here, use its own command or route")
	}
	file, err := t.createResults()
	if err != nil {
		return sum, err
	}
	lines := json.NewEncoder(file) // after an error it writes nothing more, and repeats that
	lines.SetEscapeHTML(false)
	sum, err = trials(func(result Result) { _ = lines.Encode(wire.Progress[Result, Sum]{Result: &result}) })
	last := wire.Progress[Result, Sum]{Done: &sum}
	if err != nil {
		last = wire.Progress[Result, Sum]{Error: new(wire.ErrorOf(err))}
	}
	return sum, cmp.Or(err, lines.Encode(last), file.Close())
}
