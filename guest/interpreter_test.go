package guest_test

import (
	"testing"

	"harness/guest"
)

func testInterpreters(t *testing.T, b *box) {
	b.sh(t, `printf '#!/bin/sh\necho mine; exec sh "$@"\n' >/tmp/mysh; chmod +x /tmp/mysh`)
	preferring := func(shell, text string) guest.Command {
		return guest.Command{Script: []byte(text), Env: []string{"PATH=/tmp:/bin:/usr/bin", "HARNESS_SHELL=" + shell}}
	}
	cases := map[string]struct {
		cmd  guest.Command
		want result
	}{
		"argument":       {script("#!/bin/busybox awk -f\nBEGIN { print 6 * 7; exit 3 }"), result{"42\n", "", guest.Exit{Code: 3}}},
		"options":        {script("#! /bin/sh -eo pipefail\r\nfalse | true; echo on"), result{exit: guest.Exit{Code: 1}}},
		"whole script":   {script("#!cat\n'$("), result{stdout: "#!cat\n'$("}},
		"preferred":      {preferring("mysh", "echo it"), result{stdout: "mine\nit\n"}},
		"not preferred":  {preferring("mysh", "#!/bin/sh\necho it"), result{stdout: "it\n"}},
		"no such shell":  {preferring("nope", "echo it"), result{stdout: "it\n"}},
		"only a comment": {script("#!\necho it"), result{stdout: "it\n"}},
	}
	runAll := func(t *testing.T) {
		for name, c := range cases {
			t.Run(name, func(t *testing.T) { equal(t, b.run(t, c.cmd), c.want) })
		}
	}
	runAll(t)
	equal(t, b.run(t, script("#!/opt/nope -x\necho it")), result{"", "harness: /opt/nope: not found\n", guest.Exit{Code: 127}})
	// What an old init is sent starts with no #!, so this one too gives it to sh, if no shell is preferred.
	defer b.Lacking("interpreters")()
	delete(cases, "preferred")
	delete(cases, "not preferred")
	t.Run("old init", runAll)
}
