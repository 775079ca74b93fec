package workspace

import "context"

// Hold waits for the syncs under way, and keeps others from starting until release.
// Meanwhile the guests' disks, their sync files and the ledgers in the folders that
// it returns agree with each other.
func (v *Service) Hold(ctx context.Context) (ledgers []string, release func(), err error) {
	var ids []string
	for _, s := range v.host.List() {
		if s.Info().Settings.Workspace != "" {
			ids = append(ids, s.ID())
		}
	}
	releaseSandboxes, err := v.locks.TakeAll(ctx, ids)
	if err != nil {
		return nil, nil, err
	}
	ledgers, releaseLedgers, err := v.ledgers.Hold(ctx)
	if err != nil {
		releaseSandboxes()
		return nil, nil, err
	}
	return ledgers, func() { releaseLedgers(); releaseSandboxes() }, nil
}
