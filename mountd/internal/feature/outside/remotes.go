package outside

import "harness/mountd/internal/feature/remote"

// Remotes returns the places that sandboxes are pushed to and cloned from.
func (w *World) Remotes() *remote.Remotes { return w.remotes }
