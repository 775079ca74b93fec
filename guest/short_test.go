package guest_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"harness/guest"
)

// testScriptFiles has each job tamper with the file that the next one would reuse.
func testScriptFiles(t *testing.T, b *box) {
	b.sh(t, "echo precious > /tmp/precious")
	for name, c := range map[string]struct{ tamper, check, want string }{
		"longer":      {tamper: ": " + strings.Repeat("x", 200) + "; echo tail of the last script"},
		"grown":       {tamper: "printf '\\nexit\\n%9000s\\necho tail\\n' >> $0"},
		"removed":     {tamper: "rm $0"},
		"folder gone": {"mv /run/harness /run/aside", "mv /run/aside/modprobe /run/harness; rm -r /run/aside", ""},
		"symlink":     {"ln -sf /tmp/precious $0", "cat /tmp/precious", "precious"},
		"hard link":   {"ln $0 /run/copy", "cat /run/copy; rm /run/copy", "ln $0 /run/copy"},
		"pipe":        {tamper: "rm $0; mkfifo -m 600 $0"},
		"given away":  {"chown 1 $0", "stat -c %u $0", "0"},
		"opened up":   {"chmod 666 $0", "stat -c %a $0", "600"},
	} {
		t.Run(name, func(t *testing.T) {
			b.sh(t, c.tamper)
			equal(t, b.sh(t, "true\n"+c.check), c.want)
		})
	}

	b.sh(t, "#!/bin/sh\n[ $1 ] && exec echo ran; chmod +x $0; ln $0 /run/tool")
	equal(t, b.run(t, args("/run/tool", "again")), result{stdout: "ran\n"})

	// A process of another job may have opened it meanwhile.
	b.sh(t, "mkfifo /tmp/name /tmp/opened /tmp/go")
	const holder = "exec 3< $(cat /tmp/name); echo > /tmp/opened; read x < /tmp/go; cat <&3"
	const held = "echo $0 > /tmp/name; read x < /tmp/opened"
	reader := b.start(t, guest.Command{ID: "reader", Script: []byte(holder)})
	defer b.Release("reader")
	b.sh(t, held)
	b.sh(t, "echo > /tmp/go")
	equal(t, finish(t, reader), result{stdout: held})

	// A shell reads its script as it goes, so a running job's file is not for reuse.
	b.sh(t, "mkfifo /tmp/resume")
	padding := strings.Repeat("#\n", 1500)
	slow := b.start(t, guest.Command{ID: "slow", Script: []byte("read x < /tmp/resume\n" + padding + "echo mine")})
	defer b.Release("slow")
	b.sh(t, padding+"echo > /tmp/resume; echo not yours")
	equal(t, finish(t, slow), result{stdout: "mine\n"})
}

// testShortJobs runs jobs that end, block or time out while init stands back.
func testShortJobs(t *testing.T, b *box) {
	for range 10 {
		equal(t, b.run(t, script("echo a; echo b >&2; exit 9")), result{"a\n", "b\n", guest.Exit{Code: 9}})
		equal(t, len(b.run(t, args("head", "-c", "300000", "/dev/zero")).stdout), 300000)
		hasty := b.run(t, guest.Command{Args: []string{"sleep", "1000"}, Timeout: time.Millisecond})
		equal(t, hasty.exit, guest.Exit{Signal: syscall.SIGKILL, TimedOut: true})

		// The death that init waits for may be another process's.
		equal(t, b.run(t, script("true & exit")), result{})
		equal(t, b.run(t, guest.Command{ID: "leaver", Script: []byte("sleep 1000 &")}), result{})
		check(t, b.Signal(within(t), "leaver", syscall.SIGKILL))
		equal(t, b.sh(t, "usleep 30000; echo late"), "late")
	}
	b.await(t, "! pidof sleep && ! grep -q 'State:.Z' /proc/[0-9]*/status")
}
