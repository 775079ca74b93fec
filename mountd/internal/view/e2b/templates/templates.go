// Package templates shows images as E2B's templates.
package templates

import (
	"strings"

	"harness/mountd/image"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/wire"
)

// Routes returns those of templates.
func Routes(call.Config) []call.Route { return nil }

// Resolve returns the keys of create that make a sandbox from a template.
func Resolve(_ *call.Call, templateID string) (wire.Keys, error) {
	name := strings.TrimSuffix(templateID, ":default")
	if name == "base" {
		return wire.Keys{"image": {image.Dev}, "user": {"user"}}, nil
	}
	return wire.Keys{"image": {name}}, nil
}
