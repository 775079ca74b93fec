package desktop

import (
	"encoding/binary"
	"errors"
	"image/color"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"unicode"

	"pgregory.net/rapid"
)

func parse(line string) (Action, error) {
	verb, rest, _ := strings.Cut(line, " ")
	if read := map[string]func(string) (Action, error){"type": Type, "open": Open}[verb]; read != nil {
		return read(rest)
	}
	return map[string]func([]string) (Action, error){"move": Move, "click": Click, "scroll": Scroll, "key": Key}[verb](strings.Fields(rest))
}

func TestActionsAsPeopleWriteThem(t *testing.T) {
	for line, want := range map[string]string{
		"move 0 799":                   "input mousemove 0 799",
		"move 10, 20":                  "input mousemove 10 20",
		"click":                        "input click --delay 0 1",
		"click 5,6 Double right":       "input mousemove 5 6 click --delay 0 3 getmouselocation sleep 0.01 click --delay 0 3",
		"scroll down":                  "input click --repeat 3 --delay 1 5",
		"scroll 1 2 left 9":            "input mousemove 1 2 click --repeat 9 --delay 1 6",
		"key Ctrl+L A enter Page_Down": "input key --delay 0 Control_L+0x6c 0x41 Return Next",
		"key ctrl++ + - f12":           "input key --delay 0 Control_L+0x2b 0x2b 0x2d F12",
		"open localhost:8000/a b?c=%":  "open http://localhost:8000/a b?c=%",
		"open x.test/?to=https://y":    "open http://x.test/?to=https://y",
		"open /root/a#1.html":          "open file:///root/a%231.html",
		"open about:blank":             "open about:blank",
	} {
		action, err := parse(line)
		if got, _ := url.PathUnescape(strings.Join(action, " ")); err != nil || got != want {
			t.Errorf("%s gave %q, %v; want %q", line, got, err, want)
		}
	}
}

func TestMistakesAreRefusedByName(t *testing.T) {
	for line, name := range map[string]string{
		"move 1280 0": `x is "1280"`, "move 0 -1": `y is "-1"`, "move 1.5 2": `"1.5"`, "move here": `"here"`, "move 5": "y is missing",
		"click 1 800": `y is "800"`, "click 1 2 3": `"3"`, "click rihgt": `"rihgt"`,
		"scroll 1 2": "direction", "scroll sideways": `"sideways"`, "scroll up 0": `"0"`,
		"key Entr": `"Entr"`, "key ctrl+Foo": `"Foo"`, "key a+b": `"a"`, "key ctrl+": `""`, "key exec": `"exec"`, "key --window": `"--window"`,
		"type ": "missing", "type a\x1b": "U+001B", "type \xff": "UTF-8", "type " + strings.Repeat("x", maxTyped+1): "4001",
		"open ftp://x": `"ftp"`, "open two words": "two words", "open http://": "not a URL", "open javascript:alert(1)": "not a URL",
	} {
		if _, err := parse(line); !errors.Is(err, syscall.EINVAL) || !strings.Contains(err.Error(), name) {
			t.Errorf("%.40q gave %v, which should name %s", line, err, name)
		}
	}
}

func TestEveryTypedCharacterHasAKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOfN(rapid.RuneFrom([]rune("\n\t -$'"), unicode.Letter, unicode.Symbol), 1, 200, -1).Draw(t, "text")
		action, err := Type(text)
		if err != nil {
			t.Fatal(err)
		}
		typed := ""
		for i := 1; i < len(action); i += 2 {
			unusual := map[rune]bool{}
			for _, r := range action[i+1] {
				if r > unicode.MaxASCII {
					unusual[r] = true
				}
			}
			if typed += action[i+1]; strings.Count(action[i], "keycode") != len(unusual) {
				t.Fatalf("the keymap %q does not fit %q", action[i], action[i+1])
			}
		}
		if typed != text {
			t.Fatalf("typed %q", typed)
		}
	})
}

func FuzzActions(f *testing.F) {
	f.Add("1,2 ctrl++ é http://x/")
	f.Fuzz(func(t *testing.T, text string) {
		for _, verb := range []string{"move", "click", "scroll", "key", "type", "open"} {
			if action, err := parse(verb + " " + text); err == nil && strings.Contains(strings.Join(action, ""), "\x00") {
				t.Errorf("%s let a NUL through", verb)
			}
		}
	})
}

func TestOnlyADumpOfTheRightShapeIsAPicture(t *testing.T) {
	const header = 100
	dump := make([]byte, header+pixelBytes)
	for at, value := range map[int]uint32{0: header, 16: Width, 20: Height} {
		binary.BigEndian.PutUint32(dump[at:], value)
	}
	copy(dump[header+pixelSize*Width:], []byte{1, 2, 3, 0})
	if screen, err := decodeDump(dump); err != nil || screen.At(0, 1) != (color.RGBA{3, 2, 1, 255}) {
		t.Errorf("a good dump: %v", err)
	}
	for _, bad := range [][]byte{nil, dump[:50], dump[:len(dump)-1], dump[4:], append(dump, 0)} {
		if _, err := decodeDump(bad); !errors.Is(err, syscall.EIO) {
			t.Errorf("a dump of %d bytes: %v", len(bad), err)
		}
	}
}

// Over HTTP no verb has counted an action's words before Parse gets them.
func TestParseRefusesTooFewAndTooManyWords(t *testing.T) {
	for _, line := range []string{"move", "move 1 2 3", "click 1 2 left double more", "scroll", "scroll 1 2 up 3 more", "key", "open", "open a b", "type a b", "wave"} {
		words := strings.Fields(line)
		if _, err := Parse(words[0], words[1:]); !errors.Is(err, syscall.EINVAL) {
			t.Errorf("%q gave %v", line, err)
		}
	}
}
