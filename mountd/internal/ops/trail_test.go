package ops_test

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/internal/token"
	"harness/mountd/wire"
	"harness/vmm/inprocess"
)

func (u user) trail(name string) string {
	u.t.Helper()
	events, _, err := ask(u, ops.Trail{Name: name})()
	if err != nil {
		u.t.Fatal(err)
	}
	var text strings.Builder
	for _, event := range events {
		text.WriteString(event.String() + "\n")
	}
	return text.String()
}

// hasLines wants lines that match the patterns, in that order.
func hasLines(t *testing.T, text string, patterns ...string) {
	t.Helper()
	rest := text
	for _, pattern := range patterns {
		at := regexp.MustCompile("(?m)Z " + pattern).FindStringIndex(rest)
		if at == nil {
			t.Fatalf("no line %q at its place in\n%s", pattern, text)
		}
		rest = rest[at[1]:]
	}
}

func script(name, text string) ops.Exec {
	return ops.Exec{On: on(name), Exec: wire.Exec{Command: wire.Command{Script: text}}}
}

func TestTheTrailSaysWhoDidWhat(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	owner := as(t, env, ops.Owner())
	box := ask(owner, ops.Create{Create: opstest.Small("box")})
	holder, guest := as(t, env, named("box")), as(t, env, ops.Guest(box.ID))
	ask(holder, script("box", "exit 3"))
	commit := ask(guest, ops.Commit{On: on("self")}).ID
	guest.gets(syscall.EPERM, ops.Trail{Name: "box"})
	holder.gets(syscall.EPERM, ops.Allow{On: on("box")})
	ask(owner, ops.Checkout{On: on("box"), Checkout: wire.Checkout{Target: box.Head}})
	ask(owner, ops.Set{On: on("box"), Set: wire.Set{Keys: wire.Keys{"autocommit": {"on"}}}})
	ask(holder, script("box", "true"))
	ask(owner, ops.Commits{On: on("box")})
	unpack := ask(owner, ops.Upload{OnPath: ops.OnPath{On: on("box"), Path: "/root"}})
	if unpack(io.MultiReader()) == nil {
		t.Error("these guests have no files to copy to")
	}
	ask(owner, ops.Fork{On: on("box"), Fork: wire.Fork{Name: "copy"}})
	text := owner.trail("box")
	hasLines(t, text, "socket create .*id="+box.ID, `token:t job-start command="exit 3" job=1$`, `token:t job-end job=1 status="exit 3"`,
		"guest:box head-moved branch=main during=commit from="+box.Head[:12]+" to="+commit[:12], "guest:box commit commit="+commit,
		"guest:box read-trail .*error=EPERM", "token:t allow .*refused=true error=EPERM", "socket automatic-commit commits=[0-9a-f]{12} during=checkout",
		"socket checkout ", "socket set autocommit=on$", "token:t commits-added commits=[0-9a-f]{12} during=autocommit", "socket upload path=/root error=",
		"socket fork .*name=copy")
	if strings.Contains(text, " commits\n") {
		t.Errorf("looking is recorded:\n%s", text)
	}
	hasLines(t, owner.trail("copy"), "socket fork .*source=box")
	made := ask(owner, ops.CreateToken{})
	ask(owner, ops.GC{})
	hasLines(t, owner.trail(""), "daemon daemon-start", "socket create .*name=box", "socket create-token id="+made.ID, "socket gc")
}

func TestATrailOutlivesItsSandboxAndIsForThoseWhoMay(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	owner, holder := as(t, env, ops.Owner()), as(t, env, named("box"))
	first := ask(owner, ops.Create{Create: opstest.Small("box")})
	ask(owner, script("box", "echo first"))
	ask(owner, ops.Remove{On: on("box")})
	hasLines(t, owner.trail("box"), `socket job-start command="echo first"`, "socket remove")
	ask(owner, ops.Purge{Name: "box"})
	hasLines(t, owner.trail("box"), "daemon removed", "daemon deleted", "socket purge")
	holder.gets(syscall.ENOENT, ops.Trail{Name: "box"})

	ask(owner, ops.Create{Create: opstest.Small("box")})
	ask(owner, ops.Fork{On: on("box"), Fork: wire.Fork{Name: "hidden"}})
	ask(as(t, env, ops.Holder("other", token.Rights{})), ops.Allow{On: on("box"), Rules: wire.Rules{Rules: []string{"hidden.example"}}})
	hasLines(t, owner.trail(first.ID), "socket remove")
	hasLines(t, holder.trail("box"), "socket fork$", "token allow$")
	if text := holder.trail("box"); strings.Contains(text, "hidden") || strings.Contains(text, "first") {
		t.Errorf("the token reads\n%s", text)
	}
	for _, name := range []string{"", "hidden", first.ID, "absent"} {
		holder.gets(syscall.EPERM, ops.Trail{Name: name})
	}
	as(t, env, ops.Holder("t", token.Rights{ReadOnly: true})).gets(syscall.EPERM, ops.Trail{})
	owner.gets(syscall.ENOENT, ops.Trail{Name: "daemon"})
}

func TestNoSecretReachesATrail(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	owner := as(t, env, ops.Owner())
	ask(owner, ops.Create{Create: opstest.Small("box", "env", "A=swordfish-a")})
	ask(owner, ops.SetSecret{Name: "B", SetSecret: wire.SetSecret{Value: new("swordfish-b")}})
	owner.gets(syscall.EINVAL, ops.SetSecret{Name: "C=swordfish-c", SetSecret: wire.SetSecret{Hosts: []string{"example.com"}}})
	ask(owner, ops.Env{On: on("box"), Env: wire.Env{Set: []string{"D=swordfish-d"}}})
	run := script("box", "echo swordfish-a swordfish-b swordfish-d swordfish-e")
	run.Env, run.Stdin = map[string]string{"E": "swordfish-e"}, "swordfish"
	_, _ = owner.do(t.Context(), run) // these guests take no secrets, so it ends as soon as it has begun
	ask(owner, ops.MakeJob{On: on("box"), NewJob: wire.NewJob{Name: "j", Command: "swordfish", Stdin: "swordfish", Env: run.Env}})
	ask(owner, ops.Commit{On: on("box"), Commit: wire.Commit{Message: "swordfish"}})
	_, _ = owner.do(t.Context(), ops.RemoveRemote{Name: "https://me:swordfish@example.com"})
	made := ask(owner, ops.CreateToken{})
	hasLines(t, owner.trail("box"), "socket env set=D$", `socket job-start command="echo \*\*\*"`)
	files, _ := filepath.Glob(filepath.Join(env.Host.Dir, "events", "*"))
	for _, file := range files {
		if text, _ := os.ReadFile(file); strings.Contains(string(text), "swordfish") || strings.Contains(string(text), made.Secret) {
			t.Errorf("%s has\n%s", file, text)
		}
	}
	if len(files) < 2 {
		t.Errorf("the trails are %q", files)
	}
}

func TestAGuestFillsNoLaneButItsOwn(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	owner := as(t, env, ops.Owner())
	box := ask(owner, ops.Create{Create: opstest.Small("box", "autocommit", "on")})
	ask(owner, ops.Create{Create: opstest.Small("other")})
	others := func() (all string) {
		files, _ := filepath.Glob(filepath.Join(env.Host.Dir, "events", "*"))
		for _, file := range files {
			if text, _ := os.ReadFile(file); !strings.Contains(filepath.Base(file), ".guest.") {
				all += string(text)
			}
		}
		return all
	}
	before, guest := others(), as(t, env, ops.Guest(box.ID))
	commit := ask(guest, ops.Commit{On: on("self")})
	for _, request := range []ops.Request{script("self", "true"), ops.Checkout{On: on("self"), Checkout: wire.Checkout{Target: commit.ID}},
		ops.Fork{On: on("self"), Fork: wire.Fork{Name: "fork"}}, ops.Pause{On: on("fork")}, script("fork", "echo c >/proc/sysrq-trigger"), script("fork", "true"),
		ops.Remove{On: on("fork")}, ops.Remove{On: on("other")}, ops.GC{}, ops.Sandboxes{}} {
		_, _ = guest.do(t.Context(), request)
	}
	if after := others(); after != before {
		t.Errorf("the other lanes had\n%s\nand have\n%s", before, after)
	}
	hasLines(t, owner.trail("box"), "guest:box remove on=other refused=true error=ENOENT")
}

func TestOthersTakeNoneOfTheOwnersRoom(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	segments := func(pattern string) []string {
		found, err := filepath.Glob(filepath.Join(env.Host.Dir, "events", pattern))
		env.Must(err)
		return found
	}
	holder := as(t, env, named("ci"))
	box := env.Get(ask(holder, ops.Create{Create: opstest.Small("ci")}).Name)

	// This fork fails before it has had its turn.
	ask(holder, ops.Remove{On: on("ci")})
	if _, err := box.Fork(t.Context(), "late", sandbox.ForkOptions{ForkedBy: []string{box.ID()}}); err == nil {
		t.Fatal("a removed sandbox was forked")
	}
	if all, guests := segments("*.late"), segments("*.guest.*.late"); len(all) == 0 || len(guests) != len(all) {
		t.Errorf("a guest's failed fork wrote %q", all)
	}
	if found := segments("*.owner.*"); len(found) > 0 {
		t.Errorf("the owner did nothing, and has %q", found)
	}
}

func TestAValueAmongTheHostsIsNeitherKeptNorShown(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	owner := as(t, env, ops.Owner())
	ask(owner, ops.Create{Create: opstest.Small("box")})
	set := func(box, name string, value *string, hosts ...string) ops.SetSecret {
		return ops.SetSecret{On: on(box), Name: name, SetSecret: wire.SetSecret{Hosts: hosts, Value: value}}
	}
	ask(owner, set("box", "NEW", nil, "Swordfish_1", "api.example.com"))
	ask(owner, set("box", "NEW", new("Swordfish_1\n")))
	if hosts := strings.Join(ask(owner, ops.Secrets{On: on("box")})[0].Hosts, " "); hosts != "*** api.example.com" {
		t.Errorf("the hosts are %s", hosts)
	}
	var said string
	for _, request := range []ops.SetSecret{set("box", "B", nil, "a.test", "SWORDFISH_1"), set("", "B", nil, "swordfish_1"), set("", "Swordfish_1", nil, "a.test"),
		set("", "B", new("Swordfish_2\n"), "Swordfish_2"), set("", "B", nil, "swordfish/3==")} {
		said += owner.gets(syscall.EINVAL, request) + "\n"
	}
	if all := said + owner.trail("box") + owner.trail(""); strings.Contains(strings.ToLower(all), "swordfish") {
		t.Errorf("a value is in\n%s", all)
	}
	hasLines(t, owner.trail("box"), "socket set-secret hosts=2 name=NEW$")
	ask(owner, set("", "B", nil, "intranet", "my_host:8443", "*.example.com", "192.0.2.1"))
}

func TestNoRequestHasAnActionOfTheDaemons(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	manual, err := os.ReadFile("../../../docs/events.md")
	env.Must(err)
	_, table, _ := strings.Cut(string(manual), "| The daemon's action |")
	table, _, _ = strings.Cut(table, "\n\n")
	own := strings.Join(regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(table, -1), "")
	if !strings.Contains(own, "`removed`") {
		t.Fatalf("the manual lists %q", own)
	}
	for _, operation := range ops.Operations() {
		env.Ops.Refused(ops.Owner(), operation.Request, "", syscall.EPERM)
	}
	owner := as(t, env, ops.Owner())
	events, _, err := ask(owner, ops.Trail{})()
	env.Must(err)
	for _, event := range events {
		if event.Who == "socket" && strings.Contains(own, "`"+event.Action+"`") {
			t.Errorf("a request has the action %s", event.Action)
		}
	}
	hasLines(t, owner.trail(""), "socket list-removed refused=true")

	ask(owner, ops.Create{Create: opstest.Small("box")})
	ask(owner, ops.Pause{On: on("box")})
	ask(owner, script("box", "true"))
	hasLines(t, owner.trail("box"), "socket pause ", "socket resumed during=")
}

func TestARestoreIsRecordedWithBothNames(t *testing.T) {
	owner := as(t, opstest.New(t, ops.Limits{}), ops.Owner())
	box := ask(owner, ops.Create{Create: opstest.Small("proj")})
	ask(owner, ops.Remove{On: on("proj")})
	ask(owner, ops.Restore{Name: "proj", Restore: wire.Restore{As: "old"}})
	hasLines(t, owner.trail(""), "socket restore as=old .*id="+box.ID+" name=proj$")
}

func TestACreateIsRecordedThoughItsSandboxIsRemovedMeanwhile(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	owner := as(t, env, ops.Owner())
	boot, created := env.VMM.Hold(inprocess.Boot), make(chan struct{})
	go func() {
		defer close(created)
		owner.gets(0, ops.Create{Create: opstest.Small("box")})
	}()
	<-boot.Reached()
	id := env.Get("box").ID()
	ask(owner, ops.RemoveLater{On: on("box")})
	boot.Release(nil)
	<-created
	for _, name := range []string{"", id} {
		hasLines(t, owner.trail(name), "socket create .*id="+id)
	}
}

func TestAGuestIsToldThatSomeThingsAreNeverItsOwn(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	box := ask(as(t, env, ops.Owner()), ops.Create{Create: opstest.Small("box", "guest_api", "full")})
	for _, request := range []ops.Request{ops.Reflog{On: on("self")}, ops.Trail{Name: "self"}, ops.Undrop{On: on("self")}, ops.Sync{On: on("self")}} {
		if said := as(t, env, ops.Guest(box.ID)).gets(syscall.EPERM, request); !strings.Contains(said, "even in its own sandbox") {
			t.Errorf("%T: %s", request, said)
		}
	}
}
