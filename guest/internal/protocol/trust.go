package protocol

// FeatureTrust says that init has the guest's programs trust the certificate
// in AuthorityFile, for as long as that is in FilesDir.
const FeatureTrust = "trust"

// Files for that.
const (
	AuthorityFile = "secrets-ca.crt"      // in FilesDir
	RootsFile     = "ca-certificates.crt" // in FilesDir, for a guest with no bundle of its own
	TrustDir      = RunDir + "/trust"
	BundleLink    = "ca-certificates.crt" // in TrustDir, to the one or the other
)
