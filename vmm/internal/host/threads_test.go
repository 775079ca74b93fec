package host

import (
	"errors"
	"strings"
	"syscall"
	"testing"
)

func TestTheLastThreadsAreKept(t *testing.T) {
	for _, c := range []struct{ threads, pids, most, named string }{
		{"30000", "32768", "190000", ""},
		{"31000", "32768", "190000", "kernel.pid_max"},
		{"31000", "4194304", "190000", ""},
		{"200", "4194304", "2000", ""},
		{"1900", "4194304", "2000", "kernel.threads-max"},
		{"31000", "", "", ""},
	} {
		files := map[string]string{"loadavg": "0.50 1.25 2.00 3/" + c.threads + " 777\n", "sys/kernel/pid_max": c.pids, "sys/kernel/threads-max": c.most}
		err := checkThreads(func(name string) string { return files[name] })
		if c.named == "" && err != nil || c.named != "" && (!errors.Is(err, syscall.EDQUOT) || !strings.Contains(err.Error(), c.named)) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
