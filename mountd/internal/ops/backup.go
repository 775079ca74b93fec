package ops

import "harness/mountd/wire"

func backupRows() []Operation { return []Operation{row(Backup{}, Administering)} }

// Backup copies the home to a folder of the daemon's host, or brings that copy up to date.
type Backup struct {
	Global
	wire.Backup
}

func (r Backup) run(c *call) (wire.BackedUp, error) {
	if r.Dir == "" {
		return wire.BackedUp{}, errMissing("dir")
	}
	result, err := c.features.Backups.Run(c.ctx, r.Dir, r.Force)
	return wire.BackedUp(result), err
}
