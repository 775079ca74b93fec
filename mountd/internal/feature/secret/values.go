package secret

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
