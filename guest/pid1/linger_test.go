package pid1

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
	"time"
)

func TestPatience(t *testing.T) {
	always := func(doing activity) func(time.Duration) activity {
		return func(time.Duration) activity { return doing }
	}
	until := func(end time.Duration, doing activity) func(time.Duration) activity {
		return func(waited time.Duration) activity {
			if waited <= end {
				return doing
			}
			return sleeping
		}
	}
	for name, c := range map[string]struct {
		doing   func(waited time.Duration) activity
		cpu     time.Duration // in each step
		printed int64
		want    time.Duration
	}{
		"an idle server":            {doing: always(sleeping), want: lingerGrace},
		"a busy server":             {doing: always(working), cpu: lingerStep, want: lingerGrace},
		"a flood":                   {doing: always(working), printed: 2 * lingerBytes, want: lingerStep},
		"a child on a loaded host":  {doing: until(3*time.Second, working), cpu: lingerStep / 50, want: 3*time.Second + 2*lingerStep},
		"a child that never runs":   {doing: always(working), want: lingerLimit},
		"a filter with much to do":  {doing: until(3*time.Second, filtering), cpu: lingerStep, want: 3*time.Second + lingerGrace},
		"a filter that never stops": {doing: always(filtering), printed: 2 * lingerBytes, want: lingerLimit},
	} {
		p, now := patience{factor: 1}, progress{}
		for over := false; !over; over = p.over(now, c.doing(now.waited)) {
			now = progress{now.waited + lingerStep, now.cpu + c.cpu, now.printed + c.printed}
		}
		if now.waited != c.want {
			t.Errorf("%s is given %v, want %v", name, now.waited, c.want)
		}
	}
}

func TestActivityOfWhatShellsLeaveBehind(t *testing.T) {
	// If the test runs in a shell's background, its children must not inherit that mark.
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGINT, syscall.SIGQUIT)
	defer signal.Stop(caught)
	const rest, spin = `sh -c 'echo $$; exec sleep 1000'`, `sh -c 'echo $$; while :; do :; done'`
	for script, want := range map[string]activity{
		rest + " &":                      sleeping,
		spin + " &":                      working,
		"exec > >(" + rest + ")":         sleeping,
		"exec > >(" + rest + "); echo x": filtering,
		"exec > >(" + spin + ")":         filtering,
		"echo x | " + rest + " &":        sleeping,
		"seq 9 | while read -r n; do " + spin + "; done &": working,
	} {
		t.Run(script, func(t *testing.T) {
			shell := exec.Command("bash", "-c", script)
			shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
			output, err := shell.StdoutPipe()
			if err == nil {
				err = shell.Start()
			}
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _, _ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL), shell.Wait() }()
			var pid int
			if _, err := fmt.Fscan(bufio.NewReader(output), &pid); err != nil {
				t.Fatal(err)
			}
			settled := func() bool {
				return statusField(fmt.Sprint("/proc/", shell.Process.Pid), "State") == "Z" && activityOf([]int{pid}, false) == want
			}
			if !eventually(time.Minute, settled) {
				t.Errorf("got %d, want %d", activityOf([]int{pid}, false), want)
			}
		})
	}
}
