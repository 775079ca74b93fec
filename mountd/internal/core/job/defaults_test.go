package job

import (
	"testing"

	"harness/guest"
)

func TestARelativeFolderStartsWhereJobsDo(t *testing.T) {
	for _, c := range []struct{ start, asked, want string }{
		{"/app", "", "/app"}, {"/app", ".", "/app"}, {"/app", "static", "/app/static"}, {"/app", "../etc", "/etc"},
		{"/app", "/tmp", "/tmp"}, {"/app", "~", "."}, {"/app", "~/src", "./src"}, {"/app", "~x", "/app/~x"},
		{"", "", ""}, {"", "src", "src"},
	} {
		command := guest.Command{Dir: c.asked}
		if (Defaults{Dir: c.start}).fill(&command); command.Dir != c.want {
			t.Errorf("%q from %q gave %q, want %q", c.asked, c.start, command.Dir, c.want)
		}
	}
}
