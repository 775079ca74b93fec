package soak

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"
)

// amid lets the players move for a random while, and then strikes. It returns
// when each has its last answer.
func (players team) amid(r *rand.Rand, f *fault, strike func()) {
	t := players[0].t
	t.Helper()
	played := make(chan error, 1)
	go func() { played <- players.try(func(p *player) error { return p.playUntil(f) }) }()
	// The wait is counted in answers and then in time, so that a slow host gets as far.
	for goal := r.Int64N(12); f.answers.Load() < goal && len(played) == 0; {
		time.Sleep(time.Millisecond)
	}
	time.Sleep(time.Duration(r.Int64N(int64(10*time.Millisecond) << r.IntN(6))))
	f.struck.Store(true)
	strike()
	must(t, <-played)
}

// killVMM picks any of the daemon's processes, even one that is only starting.
func (d *daemon) killVMM(r *rand.Rand) bool {
	choice, vmms := r.Uint(), children(d.process.Pid)
	if len(vmms) == 0 {
		return false
	}
	pid := vmms[choice%uint(len(vmms))]
	process, err := os.FindProcess(pid)
	must(d.t, err)
	defer func() { _ = process.Release() }()
	// The handle is to the right process if that is still the daemon's.
	if !slices.Contains(children(d.process.Pid), pid) || process.Kill() != nil {
		return false
	}
	eventually(d.t, func() error {
		if process.Signal(syscall.Signal(0)) == nil {
			return fmt.Errorf("the daemon leaves process %d unburied", pid)
		}
		return nil
	})
	return true
}

// settle lets each sandbox take its command lock, and so learn of a crash. The
// command is refused, and changes nothing.
func (d *daemon) settle() {
	time.Sleep(20 * time.Millisecond)
	boxes, err := get[[]sandbox](d, "/sandboxes")
	must(d.t, err)
	for _, box := range boxes {
		_ = api{d}.ctl(box.Name, "drop HEAD")
	}
}

// restart kills the next daemon too, now and then, while it recovers.
func (d *daemon) restart(r *rand.Rand, most int) (kills int) {
	for ; kills < most && r.IntN(2) == 0; kills++ {
		d.launch()
		time.Sleep(time.Duration(r.Int64N(int64(20*time.Millisecond) << r.IntN(8))))
		d.kill()
	}
	d.start()
	return kills
}

func testKills(t *testing.T, warm *daemon) {
	for series := range rounds(1, 5) {
		t.Run(fmt.Sprint(series), func(t *testing.T) { killSeries(t, newDaemon(t, warm.home)) })
	}
}

func killSeries(t *testing.T, d *daemon) {
	r, players := dice(t, "faults"), newTeam(d, 2)
	d.start()
	rest := d.atRest()
	var ofVMM, ofDaemon, whileRecovering int
	players.each((*player).begin)
	for ofVMM < rounds(2, 28) {
		players.amid(r, &fault{kills: true, sparesDaemon: true}, func() {
			if d.killVMM(r) {
				ofVMM++
			}
		})
		d.settle()
		players.each((*player).recover)
		d.tell("", "check")
	}
	d.leaksNothing(rest)
	t.Logf("%d kills of a VMM; %s", ofVMM, players)
	must(t, os.Truncate(d.logs, 0)) // from here on, no error is expected

	// Each kill of the daemon means a boot for every sandbox, so one client plays.
	players = players[:1]
	players.each((*player).begin)
	for left := rounds(1, 12); left > 0; left-- {
		players.amid(r, &fault{kills: true}, d.kill)
		again := d.restart(r, left-1)
		left, ofDaemon, whileRecovering = left-again, ofDaemon+1, whileRecovering+again
		players.each((*player).recover)
		d.tell("", "check")
		d.hasLoggedNoError()
	}
	d.leaksNothing(rest)
	d.stop()
	t.Logf("%d kills of a serving daemon, and %d of a recovering one", ofDaemon, whileRecovering)
}
