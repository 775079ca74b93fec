package image

import _ "embed"

// Dev names the built-in image that has compilers and everyday tools.
const Dev = "dev"

//go:embed dev.sh
var devScript string

// devSystem is the image debian, with what it takes to work on a Python, Node or C project.
func devSystem() system {
	s := debianSystem()
	s.script = devScript
	s.packages = append(s.packages,
		"python3", "python3-dev", "python3-pip", "python3-venv", "python-is-python3", "nodejs", "npm",
		"gcc", "g++", "libc6-dev", "make", "pkgconf",
		"file", "jq", "less", "nano", "patch", "ripgrep", "vim-tiny",
		"bzip2", "unzip", "xz-utils", "zip",
		"iproute2", "iputils-ping", "openssh-client", "wget",
		"lsof", "psmisc", "sudo", "tzdata")
	return s
}
