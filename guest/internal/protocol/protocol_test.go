package protocol

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func samples() []Body {
	return []Body{
		&About{Features: []string{"a", "b"}, Kernel: "6.1"},
		&Request{Call: 1, Clock: 300, Seed: []byte{9}, Hostname: "h", Job: "j", Signal: 15, Serial: 2, Cause: 4, Shares: []string{"/"}, Files: []string{"f"}},
		&Reply{Call: 1, Errno: 2, Sentence: "s", Jobs: []string{"j"}, Token: 3, Input: 4, From: Offsets{5, 6}, Lacks: []string{"f"}, PID: 7},
		&Start{
			ID: "j", Serial: 1, Args: []string{"a", ""}, Env: []string{"e"}, Dir: "d", Script: []byte("s"),
			Timeout: time.Microsecond, Stdin: true, Terminal: true, Size: Size{80, 24}, User: "u",
		},
		&Attach{ID: "j", From: Offsets{1, 2}},
		&Attachment{ID: "j", Token: 1},
		&Exit{Code: 1, Signal: 9, TimedOut: true},
		&Share{Name: "/d"},
		&Port{Number: 128},
		&Put{Name: "n", Data: []byte("d"), Remove: true},
		&Watch{Path: "/d", Recursive: true},
		&Poll{Wait: true},
		&Changes{Kinds: []byte{Removed}, Names: []string{"n"}},
	}
}

func blank(like Body) Body { return reflect.New(reflect.TypeOf(like).Elem()).Interface().(Body) }

// Inits in old commits speak this encoding for good. Older ones stop at a bar.
func TestEncodingIsFixed(t *testing.T) {
	for i, want := range []string{
		"\x02\x01a\x01b\x036.1",
		"\x01\xac\x02\x01\x09\x01h\x01j\x0f\x02\x04|\x01\x01/\x01\x01f",
		"\x01\x02\x01s\x01\x01j\x03\x04\x05\x06|\x01\x01f|\x07",
		"\x01j\x01\x02\x01a\x00\x01\x01e\x01d\x01s\xe8\x07\x01\x00\x01\x50\x18|\x01u",
		"\x01j\x01\x02",
		"\x01j\x01",
		"\x01\x09\x01",
		"\x02/d",
		"\x80\x01",
		"\x01n\x01d\x01",
		"\x02/d\x01",
		"\x01",
		"\x01\x03\x01\x01n",
	} {
		body, ends := samples()[i], map[int]bool{}
		for strings.Contains(want, "|") {
			ends[strings.Index(want, "|")] = true
			want = strings.Replace(want, "|", "", 1)
		}
		if got := Encode(nil, body); string(got) != want {
			t.Errorf("%T is encoded as %q", body, got)
		}
		if got := blank(body); Decode([]byte(want+"later fields"), got) != nil || !reflect.DeepEqual(got, body) {
			t.Errorf("%T is decoded as %+v", body, got)
		}
		for cut := range len(want) {
			if err := Decode([]byte(want[:cut]), blank(body)); errors.Is(err, syscall.EPROTO) == ends[cut] {
				t.Errorf("%T cut at %d gave %v", body, cut, err)
			}
		}
	}
}

func TestStartSurvivesTheTrip(t *testing.T) {
	words := rapid.SliceOf(rapid.String())
	rapid.Check(t, func(t *rapid.T) {
		sent := Start{
			Serial: rapid.Uint64().Draw(t, "serial"), Args: words.Draw(t, "args"), Env: words.Draw(t, "env"),
			Script: rapid.SliceOf(rapid.Byte()).Draw(t, "script"), Timeout: time.Duration(rapid.Int64Min(0).Draw(t, "timeout")),
		}
		var got Start
		kind, body, err := (&Reader{From: bytes.NewReader(Append(nil, OpenStart, &sent))}).Next(MaxStart)
		if err != nil || kind != OpenStart || Decode(body, &got) != nil || got.Serial != sent.Serial || got.Timeout != sent.Timeout ||
			!slices.Equal(got.Args, sent.Args) || !slices.Equal(got.Env, sent.Env) || !bytes.Equal(got.Script, sent.Script) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestReplyErrorIsSafe(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.EINTR, 512, 1 << 40} {
		err := (&Reply{Errno: errno, Sentence: "\x1b[2J\n" + strings.Repeat("x", 1<<16)}).Err()
		if !errors.Is(err, syscall.EIO) || len(err.Error()) > 1024 || !strings.HasPrefix(err.Error(), "?[2J?x") {
			t.Errorf("errno %d gave %.40q", errno, err)
		}
	}
}

func FuzzMessages(f *testing.F) {
	for _, body := range samples() {
		f.Add(Append(nil, Answer, body))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, message, err := (&Reader{From: bytes.NewReader(data)}).Next(4096)
		if err != nil {
			return
		}
		for _, sample := range samples() {
			first, second := blank(sample), blank(sample)
			if Decode(message, first) == nil && (Decode(Encode(nil, first), second) != nil || fmt.Sprintf("%+v", first) != fmt.Sprintf("%+v", second)) {
				t.Fatalf("%+v came back as %+v", first, second)
			}
		}
	})
}
