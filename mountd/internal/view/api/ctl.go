package api

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/view/ctl"
	"harness/mountd/wire"
)

func readRootCtl(q *request) error {
	text := ctl.DescribeRoot(q.Host)
	if q.caller.unlimited() {
		text += ctl.DescribeRemotes(q.World)
	}
	return q.sendText(text)
}

func readSandboxCtl(q *request) error {
	text := ctl.DescribeSandbox(q.context(), q.sandbox)
	if q.caller.unlimited() {
		text += ctl.DescribeOutside(q.World, q.sandbox) + ctl.DescribeAgents(q.team())
	}
	return q.sendText(text)
}

func (q *request) sendText(text string) error {
	q.w.Header().Set("Content-Type", plainText+"; charset=utf-8")
	_, err := io.WriteString(q.w, text)
	return err
}

func writeRootCtl(q *request) (wire.Done, error) {
	if err := q.Host.Backlog.Wait(q.context()); err != nil {
		return wire.Done{}, err
	}
	return q.runLines(ctl.Root(q.Host, q.World), q.guardRoot)
}

func writeSandboxCtl(q *request) (wire.Done, error) {
	return q.runLines(ctl.Sandbox(q.sandbox, q.World).WithAgents(q.team()), q.guardSandbox)
}

// runLines takes JSON or plain lines. No verb begins with a brace.
func (q *request) runLines(target ctl.Target, guard ctl.Guard) (wire.Done, error) {
	text, err := q.readBody()
	if err == nil && bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		var body wire.Ctl
		body, err = decodeBody[wire.Ctl](text)
		text = []byte(body.Line)
	}
	if err != nil {
		return wire.Done{}, err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return wire.Done{}, errMissing("line")
	}
	if !q.caller.unlimited() {
		target = target.Guarded(guard)
	}
	return wire.Done{OK: true}, target.Run(q.context(), text)
}

// The guards name what is allowed, so a new verb starts out forbidden.
func (q *request) guardRoot(_ context.Context, command ctl.Command, run func([]string) error) error {
	if command.Verb != "create" && command.Verb != "rm" {
		return q.caller.errOutOfScope()
	}
	if err := q.caller.checkNewName(strings.TrimSuffix(command.Words[0], "/")); err != nil {
		return err
	}
	if command.Verb == "rm" {
		return run(command.Words)
	}
	plan, err := ctl.ParseCreate(command.Words[0], command.Words[1:])
	if err == nil {
		err = q.checkPlan(&plan)
	}
	if err == nil {
		_, err = q.World.Create(plan)
	}
	return err
}

func (q *request) guardSandbox(_ context.Context, command ctl.Command, run func([]string) error) error {
	if err := q.checkVerb(command); err != nil {
		return err
	}
	if command.Verb == "env" {
		return run(command.Words)
	}
	// Only a ref can have an @ in it, so there is no need to know which word that is.
	words := slices.Clone(command.Words)
	for i := range words {
		var err error
		if words[i], err = q.checkRef(words[i]); err != nil {
			return err
		}
	}
	if command.Verb == "fork" {
		words = append(words, "")
		_, err := q.fork(words[0], words[1])
		return err
	}
	if command.Verb == "checkout" || command.Verb == "branch" {
		if err := q.checkBorrowQuota(words[len(words)-1]); err != nil {
			return err
		}
	}
	return run(words)
}

func (q *request) checkVerb(command ctl.Command) error {
	switch command.Verb {
	case "fork", "drop", "prune", "pause", "resume", "stop", "start", "resize":
		return nil
	case "commit":
		return q.checkCommitQuota()
	case "checkout":
		if slices.Contains(command.Flags, "-b") {
			return q.checkBranchQuota()
		}
		return nil
	case "branch":
		if slices.ContainsFunc(command.Flags, func(flag string) bool { return flag == "--delete" || strings.EqualFold(flag, "-d") }) {
			return nil
		}
		return q.checkBranchQuota()
	case "set":
		if key, _ := ctl.Setting(command.Words); q.caller.guest == nil && key != "net" && key != "push" {
			return nil
		}
	case "job", "session", "env", "authorize":
		if q.caller.guest == nil {
			return nil
		}
	}
	if q.caller.guest != nil {
		return errNotForGuests("use " + command.Verb)
	}
	return fs.Errorf(syscall.EPERM, "%s needs an unlimited token", command.Verb)
}
