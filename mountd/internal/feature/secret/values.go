package secret

import (
	"slices"
	"strings"
	"syscall"

	"harness/fs"
)

const hidden = "***"

// Values returns those of the owner's secrets and of the ones that all have, for
// whoever must keep them out of a text.
func (v *Vault) Values(owner string) (values []string) {
	owners := v.contents.Load().Owners
	for _, entries := range []map[string]entry{owners[owner], owners[All]} {
		for _, e := range entries {
			values = append(values, string(e.Value))
		}
	}
	return values
}

// allValues returns every owner's, each once.
func (v *Vault) allValues() (values []string) {
	for _, entries := range v.contents.Load().Owners {
		for _, e := range entries {
			if len(e.Value) > 0 {
				values = append(values, string(e.Value))
			}
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// isAmong ignores case, as hosts are kept in lower case.
func isAmong(values []string, host string) bool {
	host = trim(host)
	return host != "" && slices.ContainsFunc(values, func(value string) bool { return strings.EqualFold(value, host) })
}

// CheckMisplaced refuses a name or a host that is this value or any in the vault.
// It confirms a guess at a value, so it is for those who may change every secret.
func (v *Vault) CheckMisplaced(name string, hosts []string, value []byte) error {
	const advice = "is the value of a secret; give a value on stdin, in its file or as the field value"
	known := append(v.allValues(), trim(string(value)))
	if name != "" && slices.Contains(known, name) {
		return fs.Errorf(syscall.EINVAL, "the name %s", advice)
	}
	if at := slices.IndexFunc(hosts, func(host string) bool { return isAmong(known, host) }); at >= 0 {
		return fs.Errorf(syscall.EINVAL, "host %d %s", at+1, advice)
	}
	return nil
}

// HideValues returns the hosts with *** for each that is a value in the vault.
func (v *Vault) HideValues(hosts []string) []string {
	known, shown := v.allValues(), slices.Clone(hosts)
	for i, host := range hosts {
		if isAmong(known, host) {
			shown[i] = hidden
		}
	}
	return shown
}
