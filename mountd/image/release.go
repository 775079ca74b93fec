package image

// A release is one of Debian's. A cache never updates an entry, so each release
// has entries of its own.
type release struct {
	suite string
	// kernel names its entry.
	kernel string
	// series starts the version of each of its kernels.
	series string
	// keyring is where the release itself keeps Debian's signing keys.
	keyring string
	// alsoEssential settles choices among what the essential packages depend on.
	alsoEssential []string
}

func debian13() release {
	return release{suite: "trixie", kernel: "kernel13", series: "6.12.", keyring: keyringStem + ".pgp"}
}

func debian12() release {
	return release{suite: "bookworm", kernel: "kernel", series: "6.1.", keyring: keyringStem + ".gpg",
		alsoEssential: []string{"usr-is-merged"}}
}

// releases lists those whose kernels may be running in a commit, the current one first.
func releases() []release { return []release{debian13(), debian12()} }

func currentRelease() release { return releases()[0] }
