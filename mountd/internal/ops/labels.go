package ops

import (
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

func labelKey() key {
	return key{name: "label", use: atCreate | bySet, open: atCreate | bySet, kind: wire.RepeatedKey, help: "label it `KEY=VALUE`, or take one off with KEY-; may be repeated",
		apply: func(d *draft, change string) (err error) {
			d.Settings.Labels, err = d.Settings.Labels.With(change)
			return err
		},
		public: true, show: func(s *shown) []string { return s.Settings.Labels.Pairs() }}
}

// labelled returns the sandboxes that the caller sees, and that have all of some labels.
func (c *call) labelled(wanted []string) ([]*sandbox.Sandbox, error) {
	for _, one := range wanted {
		// A script's unset variable must not pick every sandbox.
		if key, _, _ := strings.Cut(one, "="); strings.TrimSpace(key) == "" {
			return nil, fs.Errorf(syscall.EINVAL, "label: %.40q has no key; give KEY=VALUE, or KEY for any value", one)
		}
	}
	return slices.DeleteFunc(c.visible(), func(s *sandbox.Sandbox) bool { return !s.Info().Settings.Labels.Match(wanted) }), nil
}
