package mountd

// Version returns the release of harness that this is.
func Version() string { return "0.2.0" }
