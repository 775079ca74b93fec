package ctl

import (
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// A recorder is a target whose one verb notes its words, and fails on "fail".
type recorder struct {
	ran      [][]string
	reported error
}

func (r *recorder) target() Target {
	note := verb{usage: "note [-f] WORD…", flags: []string{"-f"}, most: -1, request: func(c call) (ops.Request, error) {
		return ops.Allow{Rules: wire.Rules{Rules: c.words}}, nil
	}}
	do := func(_ context.Context, request ops.Request) (any, error) {
		words := request.(ops.Allow).Rules.Rules
		r.ran = append(r.ran, words)
		if len(words) > 0 && words[0] == "fail" {
			return nil, syscall.EBUSY
		}
		return wire.Done{OK: true}, nil
	}
	return Target{verbs: func() []verb { return []verb{note} }, do: do, report: func(err error) { r.reported = err }}
}

func TestLinesIgnoreHowWritesCutThem(t *testing.T) {
	text := "\ufeff# first\r\n\r\n  NOTE a 'b c'\t\r\nnote -f \"d\"\u00a0e\nnote last"
	want := [][]string{{"a", "b c"}, {"d", "e"}, {"last"}}
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var r recorder
		lines := r.target().Lines()
		for rest := []byte(text); len(rest) > 0; {
			n := 1 + random.IntN(min(len(rest), 12))
			if err := lines.Write(t.Context(), rest[:n]); err != nil {
				t.Fatal(err)
			}
			rest = rest[n:]
		}
		if len(r.ran) != 2 {
			t.Fatalf("a line ran before its end: %q", r.ran)
		}
		if err := lines.Finish(t.Context()); err != nil || !slices.EqualFunc(r.ran, want, slices.Equal) {
			t.Fatalf("ran %q, %v", r.ran, err)
		}
	}
}

func TestLinesAfterAFailureAreRefused(t *testing.T) {
	var r recorder
	lines := r.target().Lines()
	first := lines.Write(t.Context(), []byte("note fail\nnote never\n"))
	later := lines.Write(t.Context(), []byte("note never\nnote never"))
	if !errors.Is(first, syscall.EBUSY) || !errors.Is(later, syscall.EBUSY) || lines.Finish(t.Context()) != nil {
		t.Errorf("got %v, then %v", first, later)
	}
	if len(r.ran) != 1 || !strings.HasPrefix(r.reported.Error(), `"note fail": `) {
		t.Errorf("ran %q, and reported %v", r.ran, r.reported)
	}
}

func TestLineLimit(t *testing.T) {
	for extra, want := range []syscall.Errno{0, syscall.EINVAL} {
		line := "note " + strings.Repeat("x", MaxLine-5+extra) + "\r\n"
		if _, err := new(recorder).target().Run(t.Context(), []byte(line)); fs.Errno(err) != want {
			t.Errorf("%d past the limit: %v", extra, err)
		}
	}
}

func FuzzLines(f *testing.F) {
	f.Add([]byte("note 'a' \"b\\\"\" -f\r\n# c\nnote fail\n\xff\xfe"))
	f.Fuzz(func(t *testing.T, text []byte) {
		var r recorder
		_, err := r.target().Run(t.Context(), text)
		if kind := fs.Errno(err); kind != 0 && kind != syscall.EINVAL && kind != syscall.EBUSY {
			t.Errorf("the error %v has kind %v", err, kind)
		}
		if err != nil && (!errors.Is(r.reported, err) || strings.ContainsAny(err.Error(), "\n\x1b")) {
			t.Errorf("returned %q, and reported %q", err, r.reported)
		}
	})
}

func FuzzVerbs(f *testing.F) {
	for _, line := range []string{"create box memory = 1.5GiB cpus=2", "commit --if-head abcd done", "set idle = 10 minutes", "export a b format=tar", "start timeout=1s"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		for _, verbs := range allTables() {
			var request ops.Request
			do := func(_ context.Context, asked ops.Request) (any, error) {
				request = asked
				return wire.Done{}, nil
			}
			answer, err := Target{verbs: verbs, do: do}.runCommand(t.Context(), line)
			if err != nil && !errors.Is(err, syscall.EINVAL) || err == nil && request == nil && answer == "" {
				t.Errorf("got %v, %v", request, err)
			}
		}
	})
}

func TestEveryKeyReachesItsRequest(t *testing.T) {
	for _, key := range ops.Keys() {
		keys := wire.Keys{key.Name: {"x"}}
		for line, want := range map[string]ops.Request{
			"create box " + key.Name + "=x": ops.Create{Create: wire.Create{Name: "box", Keys: keys}},
			"set " + key.Name + " x":        ops.Set{Set: wire.Set{Keys: keys}},
			"set " + key.Name + " = x":      ops.Set{Set: wire.Set{Keys: keys}},
		} {
			all := Target{verbs: func() []verb { return slices.Concat(rootVerbs(), sandboxVerbs()) }}
			if got, err := all.decode(line); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%q is %+v, %v", line, got, err)
			}
		}
	}
}

func allTables() []func() []verb {
	return []func() []verb{rootVerbs, sandboxVerbs, jobVerbs, sessionVerbs, desktopVerbs}
}
