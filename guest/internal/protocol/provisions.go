package protocol

import "crypto/sha256"

// Features that an init may lack.
const (
	FeatureNetwork = "network"
	FeaturePorts   = "ports"
	FeatureShares  = "shares" // and modules, and files
	FeatureWide    = "wide"   // streams
)

// Folders in the guest's memory.
const (
	RunDir   = "/run/harness"
	FilesDir = RunDir + "/files"
)

// ModulesShare is the name of the kernel's modules. Any other share is named by its mount point.
const ModulesShare = "modules"

// A Share asks for a folder of the host.
type Share struct{ Name string }

func (s *Share) fields(c *codec) { c.string(&s.Name) }

// A Port asks for a TCP connection to a program in the guest.
type Port struct{ Number uint16 }

func (p *Port) fields(c *codec) { number(c, &p.Number) }

// A Put replaces or removes a file in FilesDir.
type Put struct {
	Name   string
	Data   []byte
	Remove bool
}

func (p *Put) fields(c *codec) {
	c.string(&p.Name)
	c.bytes(&p.Data)
	c.flag(&p.Remove)
}

// Label stands for a file's name and content: it is the SHA-256, then the name.
func Label(name string, data []byte) string {
	sum := sha256.Sum256(data)
	return string(sum[:]) + name
}

// LabelName returns the name in a label.
func LabelName(label string) string { return label[min(sha256.Size, len(label)):] }
