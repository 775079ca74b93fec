package soak

import (
	"os"
	"path/filepath"
	"testing"
)

// testPowerLoss is a kill of the daemon, after which the store and the
// sandboxes' disks lose what was not synced: all of it, or some files' and folders'.
func testPowerLoss(t *testing.T, d *daemon) {
	live, dirs := filepath.Join(t.TempDir(), "live"), []string{"store", "sandboxes"}
	must(t, os.Mkdir(live, 0o700))
	for _, dir := range dirs {
		must(t, os.Rename(filepath.Join(d.home, dir), filepath.Join(live, dir)))
	}
	disk := newPlatter(t, live)
	t.Cleanup(d.abandon) // before the platter is unmounted
	for _, dir := range dirs {
		must(t, os.Symlink(filepath.Join(disk.mount, dir), filepath.Join(d.home, dir)))
	}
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
		disk.cutPower(func() bool { return cut%2 == 1 && r.IntN(2) == 0 })
		d.start()
		players.each((*player).recover)
		d.tell("", "check")
		d.hasLoggedNoError()
	}
	d.stop()
	t.Logf("%d power cuts; %s", cuts, players)
}
