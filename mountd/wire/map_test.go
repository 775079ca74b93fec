package wire

import (
	"slices"
	"strings"
	"testing"
)

func TestInputLinesAsPeopleSaveThem(t *testing.T) {
	want := []string{"a $(b)", " é"}
	for _, saved := range []string{"a $(b)\n é\n", "a $(b)\n é", "\ufeffa $(b)\r\n é\r\n\r\n", "a $(b)\r é\r", "\na $(b)\n \t\n\ufeff é\n",
		"\xff\xfea\x00 \x00$\x00(\x00b\x00)\x00\r\x00\n\x00 \x00\xe9\x00"} {
		if got, err := InputLines([]byte(saved)); !slices.Equal(got, want) {
			t.Errorf("%q gives %q, %v", saved, got, err)
		}
	}
	for saved, complaint := range map[string]string{"": "no line", "\r\n": "no line", "a\ncaf\xe9\n": "line 2", "\ufeffa\n\xe9": "line 2", "a\x00\n\x00": "line 1"} {
		if _, err := InputLines([]byte(saved)); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%q gives %v, want %q", saved, err, complaint)
		}
	}
}

func FuzzInputLines(f *testing.F) {
	f.Add([]byte("\ufeffone\r\n\r\ntwo"))
	f.Fuzz(func(t *testing.T, saved []byte) {
		inputs, err := InputLines(saved)
		if err != nil {
			return
		}
		if again, err := InputLines([]byte(strings.Join(inputs, "\r\n") + "\r\n")); !slices.Equal(again, inputs) {
			t.Errorf("%q, saved again, gives %q, %v", inputs, again, err)
		}
	})
}
