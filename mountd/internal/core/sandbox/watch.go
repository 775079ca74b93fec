package sandbox

// WatchHistory has moved called whenever a head or a branch has moved, a commit
// has been dropped or a sandbox has lost its name, before the command that did
// it returns. It takes the place of any earlier watcher.
func (h *Host) WatchHistory(moved func()) { h.watcher.Store(&moved) }

func (h *Host) historyMoved() {
	if moved := h.watcher.Load(); moved != nil {
		(*moved)()
	}
}
