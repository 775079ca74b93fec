package checkup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCensorLeavesOnlyWhatIsPublic(t *testing.T) {
	id := identity{folders: map[string]string{"/home/ann lee/.harness": "$HARNESS_HOME", "/home/ann lee": "~", "/": "nothing"},
		names: []string{"build7.acme.example", "build7", "ann", "root", ""}}
	for text, want := range map[string]string{
		"open /home/ann lee/.harness/doctor-1/vm: denied":       "open $HARNESS_HOME/doctor-1/vm: denied",
		"the binary /home/ann lee/bin/qemu is missing":          "the binary ~/bin/qemu is missing",
		`running "/srv/acme/tools/firecracker": no`:             `running "…/firecracker": no`,
		"ann ann cannot open /dev/kvm on build7.acme.example":   "NAME NAME cannot open /dev/kvm on NAME",
		"fetching https://bot:s3cret@mirror.acme.example/x now": "fetching URL now",
		"resolving 'apt.acme.example', proxy:3128 (10.1.2.3)":   "resolving HOST, HOST (HOST)",
		"at 09:41:07, no route to proxy:80 (2001:db8:7::a)":     "at 09:41:07, no route to HOST (HOST)",
		"lookup apt.acme.example on [fd00::53]:53: timeout":     "lookup HOST on [HOST]:53: timeout",
		"it said Vmm::BadAddress":                               "it said Vmm::BadAddress",
		"version 1.16.1 needs root\x1b[2J":                      "version 1.16.1 needs root [2J",
	} {
		if got := id.censor(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestCompareFindsOneWrongByte(t *testing.T) {
	want := random(1 << 16)
	flipped := []byte(string(want))
	flipped[40_000] ^= 1
	if err := compare("it", want, want); err != nil {
		t.Error(err)
	}
	for words, got := range map[string][]byte{"first at byte 40000": flipped, "has 100 bytes": want[:100], "has 0 bytes": nil} {
		if err := compare("it", got, want); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func TestWarnings(t *testing.T) {
	const metal, nested, emulated = "model name\t: EPYC\nflags\t: svm\n", "model name\t: EPYC\nflags\t: svm hypervisor\n", "model name\t: QEMU TCG CPU version 2.5+\n"
	for want, got := range map[string][]string{
		"":                  facts{cpuinfo: metal, cpus: 8, load: 1}.warnings(2.5, false),
		"9.0 before":        facts{cpuinfo: metal, cpus: 8, load: 9}.warnings(2, false),
		"9.0 after":         facts{cpuinfo: metal, cpus: 8}.warnings(9, false),
		"guests are nested": facts{cpuinfo: nested, cpus: 8}.warnings(1, false),
		"EMULATED HOST":     facts{cpuinfo: emulated, cpus: 1}.warnings(1, false),
		"EMULATED GUESTS":   facts{cpuinfo: nested, cpus: 8}.warnings(1, true),
	} {
		if len(got) != min(len(want), 1) || !strings.Contains(strings.Join(got, ""), want) {
			t.Errorf("got %q, want only %q", got, want)
		}
	}
}

func TestWhereTheTreeIsMounted(t *testing.T) {
	options := Options{Home: t.TempDir(), MountPoint: "/proc/sys"}
	dir, place, err := makeMountPoint(options)
	if err != nil || filepath.Dir(dir) != options.Home || !strings.Contains(place, "in the home") {
		t.Errorf("got %s, %s, %v", dir, place, err)
	}
	if got := mountOf("/proc/sys/absent"); got.filesystem != "proc" {
		t.Errorf("/proc is on %+v", got)
	}
	options.MountPoint = filepath.Join(t.TempDir(), "tree")
	dir, _, err = makeMountPoint(options)
	if _, absent := os.Stat(options.MountPoint); err != nil || filepath.Dir(dir) != filepath.Dir(options.MountPoint) || absent == nil {
		t.Errorf("got %s, %v", dir, err)
	}
}
