package soak

import (
	"path/filepath"
	"testing"

	"harness/fs/fuse"
)

// testPowerLoss is a kill of the daemon, after which its home loses what was not
// synced: all of it, or that of some files and folders.
func testPowerLoss(t *testing.T, d *daemon) {
	disk := newPlatter(t, d.home)
	d.home = disk.mount
	t.Cleanup(d.abandon) // before the platter is unmounted
	r, players := dice(t, "faults"), newTeam(d, rounds(1, 2))
	d.start()
	players.each((*player).begin)
	// Whatever the seed, the first cut meets a file that is safe by its fsync alone.
	players.each(func(p *player) error { return p.make(p.writeAndSync(nil, sorted(p.model)[0], nil)) })
	cuts := rounds(1, 12)
	for cut := range cuts {
		if cut == 0 {
			d.kill()
			players.each(func(p *player) error { p.outcomes = []model{p.model.crashed()}; return nil })
		} else {
			players.amid(r, &fault{kills: true}, d.kill)
		}
		must(t, fuse.ClearStale(filepath.Join(d.home, "vm")))
		disk.cutPower(func() bool { return cut%2 == 1 && r.IntN(2) == 0 })
		d.start()
		players.each((*player).recover)
		d.tell("", "check")
		d.hasLoggedNoError()
	}
	d.stop()
	t.Logf("%d power cuts; %s", cuts, players)
}
