package main

import (
	"os"
	"regexp"
	"strconv"
	"testing"
)

// starts runs a script in the background, and returns the arguments that name its job, and the answer.
func (a outsideAgent) starts(script, more string) (job, answer string) {
	a.t.Helper()
	answer = a.does("run", `"background": true, "command": `+strconv.Quote(script)+more, "job mcp-")
	return `"job": "` + regexp.MustCompile(`mcp-\w+`).FindString(answer) + `"`, answer
}

// hears looks at a job until its answers have had a part, and returns them.
func (a outsideAgent) hears(job, answers, part string) string {
	a.t.Helper()
	for tries := 60 * slowness(); !regexp.MustCompile(part).MatchString(answers); tries-- {
		if tries == 0 {
			a.t.Fatalf("%s never said %q: %.2000q", job, part, answers)
		}
		answers += a.does("wait", job+`, "timeout_seconds": 1`)
	}
	return answers
}

func testMCPBackground(t *testing.T, a outsideAgent) {
	const patiently = `, "timeout_seconds": 600`
	// It stops in the middle of an é.
	job, answer := a.starts(`mkfifo /tmp/go; printf 'first %s %s\n\303' "$A" "$(cat)"; read x </tmp/go; printf '\251 second'; echo late >&2; exit 3`,
		`, "env": {"A": "'two\nlines' # \""}, "stdin": "in"`)
	a.hears(job, answer, "running.*\nstdout:\nfirst 'two\nlines' # \" in\n$")
	if again := a.does("wait", job+`, "timeout_seconds": 0`, "running"); regexp.MustCompile("stdout").MatchString(again) {
		t.Errorf("with no new output it said %q", again)
	}
	a.does("run", `"command": "echo >/tmp/go"`)
	a.does("wait", job+patiently, "exit code 3\nstdout:\né second\nstderr:\nlate\n", "[sandbox box]")
	a.does("kill", job, "exit code 3")

	job, answer = a.starts(`trap "" TERM; echo deaf; sleep 1000`, "")
	a.hears(job, answer, "deaf")
	a.isRefused("kill", job+`, "signal": "LOUD"`, "LOUD")
	a.hears(job, a.does("kill", job+`, "signal": "KILL"`), "ended by signal 9")

	job, _ = a.starts("sleep 1000", `, "timeout_seconds": 1`)
	a.does("wait", job+patiently, "killed at its time limit")
	job, _ = a.starts("true", `, "cwd": "/nowhere"`)
	a.does("wait", job+patiently, "error", "/nowhere")
	a.isRefused("wait", `"job": "1"`, "no job that run started", "[sandbox box]")
	a.isRefused("kill", `"job": "mcp-none"`, "no job")
}

func testMCPBranch(a outsideAgent) {
	a.does("checkout", `"ref": "main"`)
	a.does("fork", `"name": "winner"`, "forked from box", "[sandbox winner]")
	a.does("write", `"sandbox": "winner", "path": "/prize", "content": "won"`)
	a.does("branch", `"name": "side", "ref": "winner@HEAD"`, "Branch side is at", "has not committed is left out")
	a.does("branch", `"name": "main", "ref": "winner"`, "It was at", "now in that state", "[sandbox box]")
	a.does("branch", `"name": "winner"`)
	a.isRefused("branch", `"name": "main", "ref": "winner"`, "both a branch and a sandbox")
	a.does("remove", `"sandbox": "winner"`, "[sandbox winner]")
	a.reads(`"path": "/prize"`, "won")
	a.does("checkout", `"ref": "-"`, "branch main")
	a.isRefused("read", `"path": "/prize"`, "no such file")
}

func TestMCPInAContainer(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("a container needs root")
	}
	s := newSite(t)
	s.start(t)
	s.runShell(t, "light", `harness create -q --name light --backend container --image debian --net none --memory 256M --disk 1G`)
	a := s.connectAgent(t, "-s", "light")
	a.does("list", "", "a container", "no memory")
	a.does("commit", "", "files only")
	const bashOnly = `words=(a b); [[ -n $BASH_VERSION ]] && cat <(echo "${words[1]}")`
	a.does("run", `"command": `+strconv.Quote(bashOnly), "exit code 0\nstdout:\nb\n")
	job, answer := a.starts(bashOnly, "")
	a.hears(job, answer, "stdout:\nb\n")
	a.does("run", `"command": "#!/bin/sh\necho \"<$BASH_VERSION>\""`, "<>")
	a.does("run", `"command": "id -un", "user": "nobody"`, "stdout:\nnobody\n")
	job, answer = a.starts("id -un", `, "user": "nobody"`)
	a.hears(job, answer, "stdout:\nnobody\n")

	// The place in the output holds when more is printed than is kept.
	job, answer = a.starts(`mkfifo /tmp/go; echo start; read x </tmp/go; head -c 65M /dev/zero | tr '\0' x; echo end`, "")
	a.hears(job, answer, "start")
	a.does("run", `"command": "echo >/tmp/go"`)
	a.does("wait", job+`, "timeout_seconds": 600`, "exit code 0\nstdout:\n[1048580 bytes were not kept]\nxxx", "bytes left out", "xxxend\n")

	// A write makes its folders even where the sandbox's user could not.
	s.runShell(t, "light", `harness -s light set user nobody`)
	a.does("write", `"path": "/opt/new/deep/file", "content": "x"`)
	a.does("run", `"command": "stat -c %U:%a /opt /opt/new /opt/new/deep | xargs"`, "stdout:\nroot:755 nobody:755 nobody:755\n")
}
