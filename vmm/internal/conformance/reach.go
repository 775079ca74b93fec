package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// itsProcessesAreConfined looks from the host at all that the supervisor has started.
func itsProcessesAreConfined(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	supervisor := findVMM(t, v.spec.Dir)
	ownNetwork, err := os.Readlink("/proc/self/ns/net")
	must(t, err)
	lists, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", supervisor))
	must(t, err)
	var children []string
	for _, list := range lists {
		pids, _ := os.ReadFile(list) // the thread may have ended
		children = append(children, strings.Fields(string(pids))...)
	}
	if len(children) < 2 {
		t.Fatalf("the supervisor's children are %v", children)
	}
	confined := regexp.MustCompile(`(?s)\nUid:\t\d{10}\t.*\nNoNewPrivs:\t1\nSeccomp:\t2\n`)
	for _, pid := range children {
		status, err := os.ReadFile("/proc/" + pid + "/status")
		must(t, err)
		if !confined.Match(status) {
			t.Errorf("process %s has a user of the host's own, or no filter:\n%s", pid, status)
		}
		if network, err := os.Readlink("/proc/" + pid + "/ns/net"); err != nil || network == ownNetwork {
			t.Errorf("process %s is in the network %s, %v", pid, network, err)
		}
	}
	for _, pid := range append(children, fmt.Sprint(supervisor)) {
		for _, path := range []string{v.spec.Dir, "/etc/passwd", "/usr"} {
			if _, err := os.Stat("/proc/" + pid + "/root" + path); err == nil {
				t.Errorf("process %s sees %s", pid, path)
			}
		}
	}
}
