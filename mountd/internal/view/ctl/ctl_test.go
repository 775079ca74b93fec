package ctl

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
)

// A recorder is a target whose one verb notes its words, and fails on "fail".
type recorder struct {
	ran      [][]string
	reported error
}

func (r *recorder) target() Target {
	return Target{report: func(err error) { r.reported = err }, verbs: verbs{
		{usage: "note [-f] WORD…", flags: []string{"-f"}, most: -1, run: func(_ context.Context, c call) error {
			if r.ran = append(r.ran, c.words); c.word(0) == "fail" {
				return syscall.EBUSY
			}
			return nil
		}},
	}}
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
		if err := new(recorder).target().Run(t.Context(), []byte(line)); fs.Errno(err) != want {
			t.Errorf("%d past the limit: %v", extra, err)
		}
	}
}

func FuzzLines(f *testing.F) {
	f.Add([]byte("note 'a' \"b\\\"\" -f\r\n# c\nnote fail\n\xff\xfe"))
	f.Fuzz(func(t *testing.T, text []byte) {
		var r recorder
		err := r.target().Run(t.Context(), text)
		if kind := fs.Errno(err); kind != 0 && kind != syscall.EINVAL && kind != syscall.EBUSY {
			t.Errorf("the error %v has kind %v", err, kind)
		}
		if err != nil && (!errors.Is(r.reported, err) || strings.ContainsAny(err.Error(), "\n\x1b")) {
			t.Errorf("returned %q, and reported %q", err, r.reported)
		}
	})
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{"512M": 512 << 20, "512MiB": 512 << 20, "512mb": 512 << 20, "2g": 2 << 30,
		"1.5G": 3 << 29, "1Gi": 1 << 30, "8 GB": 8 << 30, "4096": 4096, "10b": 10} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("%q is %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "G", "-1G", "1,5G", "1e9", "NaN", "1GG", "99999E"} {
		if _, err := ParseSize(text); !errors.Is(err, syscall.EINVAL) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestSizesAndDurationsReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 1000 {
		size := (1 + random.Int64N(1<<20)) << (10 + random.IntN(20))
		if got, err := ParseSize(sandbox.FormatSize(size)); got != size || err != nil {
			t.Fatalf("%d came back as %d, %v", size, got, err)
		}
		duration := time.Duration(random.IntN(500)) * []time.Duration{time.Millisecond, time.Second, time.Minute}[random.IntN(3)]
		if got, err := ParseDuration(formatDuration(duration)); got != duration || err != nil {
			t.Fatalf("%v came back as %v, %v", duration, got, err)
		}
	}
}

func TestParseCommit(t *testing.T) {
	for text, want := range map[string]sandbox.CommitOptions{
		"":                                 {},
		`it's  "as typed" -m`:              {Message: `it's  "as typed" -m`},
		"-m --if-head is text":             {Message: "--if-head is text"},
		"--if-head abcd -m done":           {Message: "done", IfHead: "abcd"},
		"--if-head=commits/abcd - a dash ": {Message: "- a dash ", IfHead: "abcd"},
	} {
		if got, err := parseCommit(text); got != want || err != nil {
			t.Errorf("%q is %+v, %v", text, got, err)
		}
	}
}

func TestParseSignal(t *testing.T) {
	for _, text := range []string{"9", "-9", "KILL", "kill", "SIGKILL", "-KILL"} {
		if got, err := parseSignal(text); got != syscall.SIGKILL || err != nil {
			t.Errorf("%q is %v, %v", text, got, err)
		}
	}
}

func FuzzValues(f *testing.F) {
	f.Add("memory = 1.5GiB cpus=2")
	f.Add("--if-head abcd 10 minutes")
	f.Fuzz(func(t *testing.T, text string) {
		size, sizeErr := ParseSize(text)
		duration, durationErr := ParseDuration(text)
		signal, signalErr := parseSignal(text)
		_, commitErr := parseCommit(text)
		_, createErr := ParseCreate("box", strings.Fields(text))
		if size < 0 || duration < 0 || signal < 0 || signal > lastSignal {
			t.Error(size, duration, signal)
		}
		for _, err := range []error{sizeErr, durationErr, signalErr, commitErr, createErr} {
			if err != nil && !errors.Is(err, syscall.EINVAL) {
				t.Errorf("not EINVAL: %v", err)
			}
		}
	})
}
