package ext4

import "testing"

func TestUsedFollowsTheFiles(t *testing.T) {
	d := withFiles(t)
	before, err := Used(t.Context(), d, d.size)
	check(t, err)
	d.debugfs("rm 3", "rm 7")
	after, err := Used(t.Context(), d, d.size)
	check(t, err)
	if before-after != 2*5*4096 {
		t.Errorf("deleting 10 blocks took it from %d to %d bytes", before, after)
	}
	d.flip(4096 + 0xc)
	_, err = Used(t.Context(), d, d.size)
	wantEIO(t, err, "checksum")
}
