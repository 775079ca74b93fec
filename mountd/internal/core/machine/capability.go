package machine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"harness/guest"
)

// A Capability is something that a new sandbox may ask for.
type Capability struct {
	ID, Label, Description string
	// Installs tells that it adds to the image.
	Installs bool
}

// Has reports whether the capability was asked for.
func (s Shape) Has(capability string) bool { return slices.Contains(s.Capabilities, capability) }

// TidyCapabilities forgives stray spaces, letter case, empty items and repeats.
func TidyCapabilities(asked []string) (ids []string) {
	for _, id := range asked {
		if id = strings.ToLower(strings.TrimSpace(id)); id != "" && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// Granted adds capabilities, and the variable that tells the guest of them.
func (s Shape) Granted(asked []string) Shape {
	const variable = "SIDECAR_CAPABILITIES="
	if s.Capabilities = TidyCapabilities(slices.Concat(s.Capabilities, asked)); len(s.Capabilities) > 0 {
		s.Env = slices.DeleteFunc(slices.Clone(s.Env), func(setting string) bool { return strings.HasPrefix(setting, variable) })
		s.Env = append(s.Env, variable+strings.Join(s.Capabilities, ","))
	}
	return s
}

// serviceTime is how long a start script may take, under emulation.
const serviceTime = 30 * time.Minute

// StartServices runs the shape's start script in a guest that has just booted.
// It may run beside any other call.
func (m *Machine) StartServices(ctx context.Context) error {
	if m.shape.Start == "" {
		return nil
	}
	if _, err := Run(ctx, m.client, guest.Command{Script: []byte(m.shape.Start), Env: m.shape.Env, Timeout: serviceTime}, 0); err != nil {
		return fmt.Errorf("starting what the capabilities add: %w", err)
	}
	return nil
}
