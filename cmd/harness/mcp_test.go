package main

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestMCP(t *testing.T) {
	s := newSite(t)
	s.start(t)
	s.connectAgent(t, "--net", "none").does("create", `"name": "box", "image": "busybox", "memory": "256M", "disk": "1G"`, "box: running")
	defer s.runShell(t, "box", `harness rm $(harness ls -q)`)
	t.Run("run", func(t *testing.T) { testMCPRun(t, s.connectAgent(t, "-s", "box")) })
	t.Run("background", func(t *testing.T) { testMCPBackground(t, s.connectAgent(t, "-s", "box")) })
	t.Run("files", func(t *testing.T) { testMCPFiles(t, s.connectAgent(t, "-s", "box"), s.connectAgent(t, "-s", "box")) })
	t.Run("history", func(t *testing.T) { testMCPHistory(s.connectAgent(t, "-s", "box")) })
	t.Run("branch", func(t *testing.T) { testMCPBranch(s.connectAgent(t, "-s", "box")) })
	t.Run("batches", func(t *testing.T) { testMCPBatches(s.connectAgent(t, "-s", "box")) })
	t.Run("tracking", func(t *testing.T) { testMCPTracking(t, s.connectAgent(t, "-s", "box")) })
	t.Run("limits", func(t *testing.T) { testMCPLimits(t, s) })
}

func testMCPTracking(t *testing.T, a outsideAgent) {
	a.does("fork", `"name": "tracked", "ttl": "2h", "labels": ["run=1"]`, "its ttl will remove it in ", `labels "run=1"`)
	if listed := a.does("list", `"labels": ["run"], "stats": true`, "tracked: running", "of 256 MiB"); strings.Contains(listed, "box: ") {
		t.Errorf("a sandbox without the label is in %q", listed)
	}
	a.does("remove", `"sandbox": "tracked"`, "Removed")
}

func testMCPRun(t *testing.T, a outsideAgent) {
	a.does("run", `"command": "hostname; cat; pwd; echo \"$A\" >&2; exit 3", "stdin": "in\n", "cwd": "/tmp", "env": {"A": "$(id) 'é'"}`,
		"exit code 3\nstdout:\nbox\nin\n/tmp\n\nstderr:\n$(id) 'é'\n")
	if long := a.does("run", `"command": "seq 100000; printf '\\377'"`, "stdout:\n1\n2\n", "bytes left out", "\n100000\n\ufffd"); len(long) > 50<<10 {
		t.Errorf("an answer has %d bytes", len(long))
	}
	a.does("run", `"command": "sleep 1000", "timeout_seconds": 1`, "exit code 124: killed after 1s")
	a.isRefused("run", `"command": "true", "cwd": "/nowhere"`, "/nowhere", "[sandbox box]")
	a.isRefused("run", `"command": "true", "timeout_seconds": -1`, "timeout_seconds", "[sandbox box]")
	a.isRefused("run", `"cmd": "true"`, "cmd", "[sandbox box]")
	a.isRefused("run", `"sandbox": "nobody", "command": "true"`, "[sandbox nobody]")
	a.isRefused("desktop_screenshot", "", "capabilities=computer_use")
	a.isRefused("desktop_click", "", "capabilities=computer_use")
}

func testMCPFiles(t *testing.T, a, other outsideAgent) {
	const note = `"path": "new/a b?#%2e.txt"`
	a.does("write", note+`, "content": "one\ntwo\ntwo\n"`, "/root/new/a b?#%2e.txt")
	a.reads(`"path": "/root"`, "new/")
	a.isRefused("edit", note+`, "old_text": "two", "new_text": "2"`, "2 places")
	a.isRefused("edit", note+`, "old_text": "three", "new_text": "3"`, "not in the file")
	a.does("edit", note+`, "old_text": "two", "new_text": "$1", "replace_all": true`)
	a.reads(note+`, "offset": 2, "limit": 1`, "$1\n[lines 2 to 2 of 3; go on with offset 3]")

	other.isRefused("write", note+`, "content": "blind"`, "you have not read it")
	other.reads(note, "one\n$1\n$1\n")
	other.does("write", note+`, "content": "one more"`)
	a.isRefused("write", note+`, "content": "stale"`, "has changed since you read it")
	a.isRefused("edit", note+`, "old_text": "one", "new_text": "stale"`, "has changed since you read it")
	a.reads(note, "one more")
	a.does("write", note+`, "content": "fresh"`)
	a.does("run", `"command": "rm -r new; printf 'a\\r\\nb\\r\\n' >dos; seq 1000000 1100000 >long; truncate -s 17M huge"`, "exit code 0")
	a.isRefused("write", note+`, "content": "stale"`, "has changed since you read it")
	a.isRefused("read", note, "no such file")
	a.does("write", note+`, "content": "again"`)

	a.does("edit", `"path": "dos", "old_text": "a\nb", "new_text": "b\na"`)
	a.isRefused("write", `"path": "dos", "content": "blind"`, "you have not read it")
	a.reads(`"path": "~/dos"`, "b\r\na\r\n")
	a.does("read", `"path": "long", "limit": 100000`, "[lines 1 to 6144 of 100001; go on with offset 6145]")
	a.does("read", `"path": "/bin/sh"`, "a binary file")
	a.isRefused("read", `"path": "huge"`, "over the limit")

	// A path of the host means the guest's of that name.
	onHost := filepath.Join(t.TempDir(), "file")
	a.does("write", `"content": "x", "path": `+strconv.Quote("../../.."+onHost))
	if _, err := os.Stat(onHost); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the host has the file: %v", err)
	}
}

func testMCPHistory(a outsideAgent) {
	a.does("write", `"path": "story", "content": "v1\n"`)
	a.does("run", `"command": "sleep 9999 & echo $! >/run/pid"`)
	first := strings.TrimPrefix(a.does("commit", `"message": "first\nof all"`), "Committed ")
	a.does("write", `"path": "story", "content": "v2\n"`)
	a.does("run", `"command": "kill $(cat /run/pid)"`, "exit code 0")
	a.does("diff", "", "M\t/root/story")
	a.does("diff", `"patch": true`, "-v1\n+v2\n")

	a.does("fork", `"name": "try"`, "try: running")
	a.does("write", `"sandbox": "try", "path": "story", "content": "v3\n"`)
	a.does("commit", `"sandbox": "try"`)
	a.does("diff", `"to": "try@HEAD", "patch": true`, "-v1\n+v3\n", "[sandbox box]")
	a.does("write", `"sandbox": "try", "path": "sequel", "content": "more\n"`)
	a.does("diff", `"to": "try", "paths": ["sequel"]`, "A\t/root/sequel")
	a.does("run", `"sandbox": "try", "command": "seq 20000 >/root/lengthy"`)
	a.isRefused("diff", `"to": "try@", "patch": true`, "name a few in paths")
	a.does("write", `"path": "story", "content": "v4\n"`)
	a.isRefused("merge", `"ref": "try", "paths": ["/root"]`, "C\t/root/story")
	a.reads(`"path": "sequel"`, "more\n")
	a.does("merge", `"ref": "try", "paths": ["story"], "settle": "theirs"`, "M\t/root/story", "merged try into box")
	a.reads(`"path": "story"`, "v3\n")

	a.does("checkout", `"ref": "`+first+`", "new_branch": "again"`, "branch again")
	a.does("run", `"command": "kill -0 $(cat /run/pid)"`, "exit code 0")
	a.isRefused("write", `"path": "story", "content": "stale"`, "has changed since you read it")
	a.reads(`"path": "story"`, "v1\n")
	a.does("log", `"limit": 1`, first, `"first\nof all"`, "[and 1 older]", "branch again is at "+first+", and is the current one")
	a.isRefused("checkout", `"ref": "nowhere"`, "nowhere")
	a.isRefused("checkout", `"ref": "HEAD\nset net public"`, "neither a ref")
	a.isRefused("remove", `"sandbox": "box"`, "you did not make")
	a.does("remove", `"sandbox": "try"`)
}

func testMCPBatches(a outsideAgent) {
	a.does("map", `"command": "echo \"<$HARNESS_INPUT>\"; test $HARNESS_INDEX = 2", "inputs": ["$(id)", "b"], "parallel": 1`,
		"1 of 2 passed.\n== 1 failed: exit code 1\n<$(id)>\n== 2 passed")
	a.does("commit", "")
	a.does("write", `"path": "broken", "content": ""`)
	bad := strings.TrimPrefix(a.does("commit", ""), "Committed ")
	a.does("bisect", `"good": "HEAD~1", "bad": "HEAD", "command": "! ls broken"`, "first bad commit is:\n"+bad)
	a.isRefused("bisect", `"good": "other@HEAD", "bad": "HEAD", "command": "true"`, "on offer")
	a.isRefused("fork", `"count": 101`, "at most 100")
	a.does("fork", `"name": "one", "count": 1`, "one-1: running")
	a.does("remove", `"sandbox": "one-1"`)
}

func testMCPLimits(t *testing.T, s site) {
	for flags, want := range map[string]string{
		"--read-only":                         "desktop_screenshot diff list log read",
		"--tools=run,read --tools=commit":     "commit read run",
		"--tools=desktop,run,log --read-only": "desktop_screenshot log",
	} {
		a := s.connectAgent(t, strings.Fields(flags)...)
		if got := a.tools(); got != want {
			t.Errorf("%s offers %s, want %s", flags, got, want)
		}
		if _, err := a.call("write", `"sandbox": "box", "path": "x", "content": ""`); err == nil {
			t.Errorf("%s let write be called", flags)
		}
	}

	few := s.connectAgent(t, "-s", "box", "--tools", "run,branch")
	few.isRefused("run", `"command": "true", "background": true`, "needs the tool wait")
	few.isRefused("branch", `"name": "x", "ref": "box@"`, "commit is not on offer")

	a := s.connectAgent(t, "--sandboxes", "mine-*", "--images", "busybox", "--net", "none")
	a.does("list", "", "There are none")
	a.isRefused("run", `"command": "true"`, "sandbox is missing")
	a.isRefused("run", `"sandbox": "box", "command": "true"`, `no sandbox "box" on offer`)
	a.isRefused("fork", `"sandbox": "box"`, "on offer")
	for _, image := range []string{"debian", "box@HEAD", t.TempDir()} {
		a.isRefused("create", `"image": `+strconv.Quote(image), "not on offer")
	}
	a.isRefused("create", `"workspace": `+strconv.Quote(t.TempDir()), "workspace")
	a.isRefused("create", `"net": "public"`, "net")
	a.isRefused("create", `"capabilities": ["telepathy"]`, "telepathy")
	a.does("create", `"name": "own", "memory": "256M", "disk": "1G", "capabilities": ["files"], "user": "1000"`, "as 1000", "[sandbox own]")
	a.does("run", `"command": "hostname; echo $SIDECAR_CAPABILITIES"`, "own\nfiles\n")
	for tool, argument := range map[string]string{"checkout": "ref", "fork": "ref", "log": "ref", "diff": "to", "merge": "ref"} {
		a.isRefused(tool, `"`+argument+`": "box@HEAD"`, `no sandbox "box" on offer`)
	}
	a.isRefused("branch", `"name": "x", "ref": "box@HEAD"`, `no sandbox "box" on offer`, "[sandbox own]")
	a.isRefused("branch", `"name": "x", "ref": "box"`, `own has no branch or commit "box"`)
	for tool, argument := range map[string]string{"diff": "to", "merge": "ref"} {
		a.isRefused(tool, `"`+argument+`": "box@"`, `no sandbox "box" on offer`)
		a.isRefused(tool, `"`+argument+`": "box"`, `own has no branch or commit "box"`)
	}
	s.runShell(t, "own", `. "$E2E/lib.bash"
		is "$(key net "$H/own/ctl")" none
		exits 2 harness mcp --sandboxes ''
		exits 2 harness mcp -s ''
		has "$(exits 1 harness mcp --tools rnu 2>&1)" '"rnu"'
		is "$(harness mcp </dev/null)" ''`)
}
