package pid1

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"harness/guest/internal/protocol"
)

const (
	testPasswd = "# accounts\nbroken:x::\nroot:x:0:0:root:/root:/bin/bash\napp:x:1000:100::/home/app:/bin/ash\r\ntwin:x:1000:100::/home/twin:\n"
	testGroups = "root:x:0:\nbad:x:\nusers:x:100:\nwheel:x:10:other,app\n"
)

func TestUsersMeanWhatTheyDoInDocker(t *testing.T) {
	for asked, want := range map[string]string{
		"app":       "app 1000:100 [10 100] /home/app /bin/ash",
		"1000":      "app 1000:100 [10 100] /home/app /bin/ash",
		"twin":      "twin 1000:100 [100] /home/twin /bin/sh",
		"app:wheel": "app 1000:10 [10] /home/app /bin/ash",
		"app:77":    "app 1000:77 [77] /home/app /bin/ash",
		"4242":      "4242 4242:0 [0] / /bin/sh",
		"4242:43":   "4242 4242:43 [43] / /bin/sh",
		"0:wheel":   "root 0:10 [10] /root /bin/bash",
	} {
		a, err := accountIn(asked, testPasswd, testGroups)
		if err != nil {
			t.Errorf("%s: %v", asked, err)
		} else if got := fmt.Sprintf("%s %d:%d %v %s %s", a.Name, a.UID, a.GID, a.groups, a.Home, a.shell); got != want {
			t.Errorf("%s is %s, want %s", asked, got, want)
		}
	}
	for asked, want := range map[string]string{
		"nosuch": `no user "nosuch"`, "broken": `no user "broken"`, "app:nosuch": `no group "nosuch"`, "app:bad": `no group "bad"`,
		"-1": "cannot be used", "4294967296": "cannot be used", "app:4294967296": "cannot be used",
	} {
		if _, err := accountIn(asked, testPasswd, testGroups); !errors.Is(err, syscall.EINVAL) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", asked, err, want)
		}
	}
}

func FuzzOnlyRootsEntryGivesRoot(f *testing.F) {
	f.Add("app", testPasswd, testGroups)
	f.Add("broken", testPasswd, testGroups)
	f.Add("app", "app:x:4294967296:1::/:\n", "")
	f.Fuzz(func(t *testing.T, asked, passwd, groups string) {
		name, _, _ := strings.Cut(asked, ":")
		if a, err := accountIn(asked, passwd, groups); err == nil && a.UID == 0 && name != "" && !strings.Contains(name, "0") && !strings.Contains(passwd, ":0") {
			t.Errorf("%q is root in %q", asked, passwd)
		}
	})
}

func TestProfileScriptPutsTheJobsPathFirst(t *testing.T) {
	for _, c := range []struct{ job, profile, want string }{
		{"/opt/my tools:/usr/bin", "/usr/bin:/usr/games", "/opt/my tools:/usr/bin:/usr/games"},
		{"/a*:/bin", "/a[b]::/bin:", "/a*:/bin:/a[b]"},
		{"", "/bin", "/bin"},
		{"/usr/bin:/bin", "/venv/bin:/usr/bin:/bin:/snap/bin", "/venv/bin:/usr/bin:/bin:/snap/bin"},
		{"/bin:/usr/bin", "/usr/bin:/bin", "/bin:/usr/bin"},
	} {
		shell := exec.Command("/bin/sh", "-euc", profileScript+`printf %s "$PATH"`)
		shell.Env = []string{pathVariable + "=" + c.job, "PATH=" + c.profile}
		if got, err := shell.CombinedOutput(); err != nil || string(got) != c.want {
			t.Errorf("%q after %q gives %q, %v", c.job, c.profile, got, err)
		}
	}
}

func TestOnlyItsUserReadsATerminal(t *testing.T) {
	j := &job{}
	child, err := j.openTerminal(protocol.Size{Cols: 80, Rows: 24}, &account{User: protocol.User{UID: uint32(os.Getuid())}})
	if err != nil {
		t.Fatal(err)
	}
	defer child.close()
	info, err := j.slave.Stat()
	if err := errors.Join(err, j.slave.Close(), j.terminal.Close()); err != nil {
		t.Fatal(err)
	}
	if mode := info.Mode().Perm(); mode != 0o622 {
		t.Errorf("its mode is %o", mode)
	}
}
