package conformance

import (
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"harness/guest"
	"harness/vmm"
)

// RunCheckpoints checks a back end whose disk the host mounts, and whose captures
// are its own kernel's checkpoints. It maps no memory file and has no devices, so
// other cases take the place of those about them.
func RunCheckpoints(t *testing.T, b vmm.Backend) {
	run(t, b, []testCase{
		{"RestoreBringsBackMemoryAndDisk", restoreBringsBackMemoryAndDisk},
		{"RestoresAreIndependent", restoresAreIndependent},
		{"RestoreBringsBackProcesses", restoreBringsBackProcesses},
		{"TimeoutsCountNoTimeInACommit", timeoutsCountNoTimeInACommit},
		{"BadStateIsRefused", badStateIsRefused},
		{"LinkContinuesAcrossCapturesAndSwaps", linkContinuesAcrossCapturesAndSwaps},
		{"BackedUpOutputWaits", backedUpOutputWaits},
		{"UnstoredPagesAreRepeated", unstoredPagesAreRepeated},
		{"MovedPagesAreNotStoredAgain", movedPagesAreNotStoredAgain},
		{"CaptureStopsProcesses", captureStopsProcesses},
		{"RefusedCaptureLeavesItRunning", refusedCaptureLeavesItRunning},
		{"FlushReachesTheDisk", flushReachesTheDisk},
		{"DeletionReachesTheDisk", deletionReachesTheDisk},
		{"UsageFollowsTheGuest", usageFollowsTheGuest},
		{"KillIsQuiet", killIsQuiet},
		{"KilledVMMIsReported", killedVMMIsReported},
		{"KillEndsAPausedMachine", killEndsAPausedMachine},
		{"KillEndsAnInitThatWaitsForItself", killEndsAnInitThatWaitsForItself},
		{"TooMuchMemoryEndsTheMachine", tooMuchMemoryEndsTheMachine},
		{"ItsProcessesAreConfined", itsProcessesAreConfined},
	})
}

// RunRestores is the part of that which shows that a capture comes back.
func RunRestores(t *testing.T, b vmm.Backend) {
	run(t, b, []testCase{
		{"RestoreBringsBackMemoryAndDisk", restoreBringsBackMemoryAndDisk},
		{"MovedPagesAreNotStoredAgain", movedPagesAreNotStoredAgain},
	})
}

func restoreBringsBackProcesses(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	job := v.start("exec 3>/log; echo before >&3; word=kept; read -r line; echo $word $line >&3; cat /log", true)
	v.sh("until [ -s /log ]; do sleep 0.01; done")
	v = v.swap()
	_, err := job.Write([]byte("after\n"))
	must(t, err)
	if got := v.finish(job); got != "before\nkept after" {
		t.Errorf("the job printed %q", got)
	}
}

// timeoutsCountNoTimeInACommit adds up all the time in which the job can have run,
// so a slow host can't fail it.
func timeoutsCountNoTimeInACommit(t *testing.T, b *bench) {
	const limit, mostLost = 3 * time.Second, time.Second
	v := b.restore(t, b.template)
	began := time.Now()
	job, err := v.client.Start(v.ctx, guest.Command{ID: "timed", Args: []string{"/bin/sleep", "1000"}, Dir: "/", Timeout: limit})
	must(t, err)
	_, s := v.capture()
	ran := time.Since(began)
	v.Kill()
	time.Sleep(limit)

	began = time.Now()
	v.continueFrom(s)
	exit, err := job.Copy(io.Discard, io.Discard)
	if ran += time.Since(began); err != nil || !exit.TimedOut || ran < limit-mostLost {
		t.Errorf("after running for at most %v of its %v, it ended with %+v, %v", ran, limit, exit, err)
	}
}

// movedPagesAreNotStoredAgain frees memory that lies before the rest in a checkpoint.
func movedPagesAreNotStoredAgain(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	sum := v.sh("cd /dev/shm; head -c 4190000 /dev/urandom >first; head -c 16777216 /dev/urandom >data; md5sum /dev/shm/data")
	v = v.swap()
	v.sh("rm /dev/shm/first")
	capture, s := v.capture()
	var zeroed int64
	for _, e := range capture.Zeroed {
		zeroed += e.Length
	}
	t.Logf("%d KiB changed and %d KiB were freed, beside %d KiB of state", changedBytes(capture)>>10, zeroed>>10, len(capture.State)>>10)
	if changedBytes(capture) > 2<<20 || zeroed < 2<<20 {
		t.Errorf("%d bytes changed and %d were freed", changedBytes(capture), zeroed)
	}
	v.Kill()
	b.restore(t, s).expect("md5sum /dev/shm/data", sum)
}

func refusedCaptureLeavesItRunning(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	job := v.start("exec 3>/gone; rm /gone; touch /ready; read -r line; echo $line", true)
	v.sh("until [ -e /ready ]; do sleep 0.01; done")
	// Newer releases save what is deleted and still open.
	_, err := v.Capture(v.ctx)
	t.Log("a capture with a deleted file open gave", err)
	if err != nil && (!errors.Is(err, syscall.EBUSY) || !strings.Contains(err.Error(), "deleted file")) {
		t.Error("that does not name the cause")
	}
	must(t, v.Resume(v.ctx))
	_, err = job.Write([]byte("on\n"))
	must(t, err)
	if got := v.finish(job); got != "on" {
		t.Errorf("the job printed %q", got)
	}
	b.restore(t, v.commit()).sh("test -e /ready")
}

func tooMuchMemoryEndsTheMachine(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	v.expect("awk '/MemTotal/ { print $2 }' /proc/meminfo", "131072")
	v.trigger("dd if=/dev/urandom of=/dev/null bs=400M count=1 iflag=fullblock")
	v.expectEnd("memory")
}
