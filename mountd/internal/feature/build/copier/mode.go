package copier

import (
	"archive/tar"
	"os"
	"strconv"
	"syscall"

	mode "github.com/tonistiigi/dchapes-mode"

	"harness/fs"
)

// A Mode is the value of --chmod. The zero one keeps each file's own.
type Mode struct {
	octal    *uint32
	symbolic *mode.Set
}

// ParseMode reads 755, or u=rwX,go=rX, or nothing.
func ParseMode(text string) (Mode, error) {
	if text == "" {
		return Mode{}, nil
	}
	if number, err := strconv.ParseUint(text, 8, 12); err == nil {
		return Mode{octal: new(uint32(number))}, nil
	}
	set, err := mode.ParseWithUmask(text, 0)
	if err != nil || text[0] >= '0' && text[0] <= '9' {
		return Mode{}, fs.Errorf(syscall.EINVAL, "--chmod is %.40q; give a mode such as 755 or u=rwX,go=rX", text)
	}
	return Mode{symbolic: &set}, nil
}

// ofNewFolder is for those that lead to a destination. Docker gives them an octal mode too.
func (m Mode) ofNewFolder() uint32 {
	if m.octal != nil {
		return *m.octal & 0o777
	}
	return 0o755
}

func (m Mode) apply(attr fs.Attr) uint32 {
	switch {
	case m.octal != nil:
		return *m.octal
	case m.symbolic == nil:
		return attr.Mode & permissions
	}
	changed := m.symbolic.Apply((&tar.Header{Mode: int64(attr.Mode)}).FileInfo().Mode())
	bits := uint32(changed.Perm())
	for flag, bit := range map[os.FileMode]uint32{os.ModeSetuid: syscall.S_ISUID, os.ModeSetgid: syscall.S_ISGID, os.ModeSticky: syscall.S_ISVTX} {
		if changed&flag != 0 {
			bits |= bit
		}
	}
	return bits
}
