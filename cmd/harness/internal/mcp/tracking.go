package mcp

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"harness/mountd/wire"
)

// shownLabels is how many characters of a sandbox's labels its line has.
const shownLabels = 400

// tracking is the arguments that create and fork share.
type tracking struct {
	TTL    string   `json:"ttl,omitempty" jsonschema:"remove it after this long, such as 2h"`
	Labels []string `json:"labels,omitempty" jsonschema:"each KEY=VALUE, for list to find it by"`
}

func (t tracking) keys() wire.Keys {
	keys := wire.Keys{}
	keys.Add("label", t.Labels...)
	if t.TTL != "" {
		keys.Add("ttl", t.TTL)
	}
	return keys
}

func describeTracking(box wire.Sandbox) (text string) {
	if !box.ExpiresAt.IsZero() {
		text = fmt.Sprintf(", its ttl will %s it in %s", box.OnTTL, max(0, time.Until(box.ExpiresAt)).Round(time.Second))
	}
	var labels string
	for _, key := range slices.Sorted(maps.Keys(box.Labels)) {
		labels += fmt.Sprintf(" %q", key+"="+box.Labels[key])
	}
	if labels != "" {
		text += fmt.Sprintf(", labels%.*s", shownLabels, labels)
	}
	return text
}

// describeStats is empty for a sandbox that was not measured.
func describeStats(box wire.Sandbox, all []wire.Stats) string {
	at := slices.IndexFunc(all, func(s wire.Stats) bool { return s.ID == box.ID })
	if at < 0 {
		return ""
	}
	s := all[at]
	return fmt.Sprintf("; CPU %.0f%% lately and %.1fs in all, memory %d of %d MiB, disk %d of %d MiB, %d KiB received and %d KiB sent",
		s.CPUPercent, s.CPUSeconds, s.MemoryUsed>>20, s.Memory>>20, s.DiskUsed>>20, s.Disk>>20, s.Received>>10, s.Sent>>10)
}
