package mountd

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const sampleConfig = `# café
token = "harness_abc" # for the CLI
qemu = "/opt/qemu"
operators = [
  "0x1a642f0E3c3aF545E7AcBD38b07251B3990914F1",
]

[limits]
body = 4096
memory = "1.5 GiB"
rate = 7
`

func TestConfigAsPeopleSaveIt(t *testing.T) {
	want := Config{Token: "harness_abc", Operators: []string{"0x1a642f0E3c3aF545E7AcBD38b07251B3990914F1"},
		Backends: map[string]string{"qemu": "/opt/qemu"}, Limits: Limits{Body: 4096, Memory: 3 << 29, Rate: 7}}
	windows := strings.ReplaceAll(sampleConfig, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(windows)
	for name, text := range map[string]string{"plain": sampleConfig, "CRLF": windows, "BOM": "\ufeff" + windows,
		"UTF-16LE": little, "UTF-16BE": big, "Windows-1252": strings.ReplaceAll(windows, "é", "\xe9")} {
		if got, err := parseConfig([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestConfigMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`tokn = "x"`:                  `"tokn"`,
		"[limits]\nlisten = \":1\"":   `"limits.listen"`,
		"[limits]\nbody = \"plenty\"": "limits.body",
		"[limits]\nmemory = -1":       "limits.memory",
		"[limits]\nupload = 0":        "limits.upload",
		"[limits]\nrate = 0":          "limits.rate",
		"[limits]\nsandboxes = -1":    "limits.sandboxes",
		`qemu = 7`:                    "qemu",
		"[limits]\nqemu = \"x\"":      `"limits.qemu"`,
		`backend = "docker"`:          "backend=container",
		`allow_other = "yes"`:         "allow_other",
		"\n\nurl = http://x":          "line 3",
	} {
		if _, err := parseConfig([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want a mention of %s", text, err, want)
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add([]byte(sampleConfig))
	f.Fuzz(func(t *testing.T, text []byte) {
		if config, err := parseConfig(text); err == nil && min(config.Limits.Body, config.Limits.Memory, Bytes(config.Limits.Rate)) < 0 {
			t.Errorf("a limit is negative: %+v", config.Limits)
		}
	})
}
