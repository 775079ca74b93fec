package sandbox

// CheckName refuses what could not name a sandbox.
func CheckName(name string) error { return checkName("sandbox", name) }
