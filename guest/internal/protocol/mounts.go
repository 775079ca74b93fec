package protocol

import "strings"

// FeatureMounts is that of an init that answers OpenView and OpenMounts.
const FeatureMounts = "mounts"

// MaxMounts is the most that a Mounts lists.
const MaxMounts = 1024

// Mounts lists the paths at which a mount hides the root disk. None lies below another.
type Mounts struct{ Points []string }

func (m *Mounts) fields(c *codec) { c.strings(&m.Points) }

// MountOver returns the first of the points that a path is at or below, or "".
func MountOver(points []string, path string) string {
	for _, point := range points {
		if rest, ok := strings.CutPrefix(path, point); ok && (rest == "" || rest[0] == '/') {
			return point
		}
	}
	return ""
}
