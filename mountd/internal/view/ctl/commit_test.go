package ctl

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"harness/mountd/wire"
)

func TestCommitMessages(t *testing.T) {
	for want, texts := range map[string][]string{
		"":          {"", "-a", "-m", `-m ""`, "--allow-empty"},
		"x":         {"x", `"x"`, `-m "x"`, "-m 'x'", "-am x", "-a -m x", "-m x -a", "-qam x", "-mx", `-am"x"`, "--message=x", "--message x", `--all --message="x" --no-verify`, `-m "" -m x`},
		"two words": {"two words", "-m two words", "-am two words", "--message=two words", `-m "two words" -q`, "'two words'"},
		"a\n\nb c":  {`-m a -m "b c"`, "-m a -m b c", `-am 'a' --message='b c'`, `-m $'a\n\nb c'`},

		`it's  "as typed" -m`: {`it's  "as typed" -m`},
		`it's C:\new`:         {`-m it's C:\new`, `-m "it's C:\new"`},
		`say "hi" $HOME #1`:   {`-m "say \"hi\" $HOME #1"`, `-m say "hi" $HOME #1`},
		`"a" and "b"`:         {`"a" and "b"`},
		"no\u00a0break":       {"-m\u00a0\"no\u00a0break\""},
		"--if-head is text":   {"-m --if-head is text"},
		"add the --force one": {"-m add the --force one"},
		"use python -m venv":  {"use python -m venv", `-m "use python -m venv"`},
		"fix #12":             {"fix #12", "-m fix #12"},
		"it's done":           {"it's done", "-m it's done"},
		"'tis done":           {"'tis done"},
		"-5 degrees":          {"-5 degrees"},
	} {
		for _, text := range texts {
			if got, err := parseCommit(text); got != (wire.Commit{Message: want}) || err != nil {
				t.Errorf("%q is %+v, %v; want %q", text, got, err, want)
			}
		}
	}
}

func TestCommitIfHead(t *testing.T) {
	for text, message := range map[string]string{
		"--if-head abcd -m done":           "done",
		`-m "all done" --if-head abcd`:     "all done",
		"--if-head=commits/abcd - a dash ": "- a dash ",
	} {
		if got, err := parseCommit(text); got != (wire.Commit{Message: message, IfHead: "abcd"}) || err != nil {
			t.Errorf("%q is %+v, %v", text, got, err)
		}
	}
}

func TestOtherHabitsOfGitAreRefused(t *testing.T) {
	for cause, lines := range map[string][]string{
		"unknown option": {"commit --amend", "commit -v", "commit -sm x", "commit -F notes", "commit -m x --amend", `commit -m "x y" -S`, "commit -- file",
			"commit --messages x", "checkout -B x", "checkout -- file", "branch -m a b", "branch -a", "merge --no-ff x", "fork -b x", "drop -f", "job -x", "allow -d example.com", "pause --help"},
		"no paths":        {`commit -m "x" file`, "commit . -m x", "commit src/a.go b.go -am x", "commit -minor fix"},
		"unclear":         {"commit -m two words --amend", "commit -m two words -m more", "commit -m two words -a", "commit -m two words --if-head abcd"},
		"not closed":      {`commit -m "x`},
		"lacks its ID":    {"commit --if-head", "commit --if-head= x"},
		"unknown command": {"add .", "switch -c x", "reset --hard"},
	} {
		for _, line := range lines {
			if request, err := (Target{verbs: sandboxVerbs}).decode(line); !errors.Is(err, syscall.EINVAL) || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q is %+v, %v; want %q", line, request, err, cause)
			}
		}
	}
}
