package launch

import (
	"encoding/binary"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// judge runs the filter in an interpreter, so that no call is really made.
func judge(t *testing.T, arch, call uint32, args ...uint64) uint32 {
	var instructions []bpf.Instruction
	for _, i := range filter(5 << 30) {
		instructions = append(instructions, bpf.RawInstruction{Op: i.Code, Jt: i.Jt, Jf: i.Jf, K: i.K}.Disassemble())
	}
	machine, err := bpf.NewVM(instructions)
	must(t, err)
	data := make([]byte, 64)
	binary.BigEndian.PutUint32(data[offsetCall:], call)
	binary.BigEndian.PutUint32(data[offsetArch:], arch)
	for i, arg := range args {
		binary.BigEndian.PutUint32(data[offsetArg0+8*i:], uint32(arg))
		binary.BigEndian.PutUint32(data[offsetArg0+8*i+4:], uint32(arg>>32))
	}
	result, err := machine.Run(data)
	must(t, err)
	return uint32(result)
}

func TestFilter(t *testing.T) {
	const (
		allowed = unix.SECCOMP_RET_ALLOW
		refused = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
		absent  = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
		x32     = 1 << 30
	)
	for _, c := range []struct {
		want, call uint32
		args       []uint64
	}{
		{allowed, unix.SYS_READ, nil},
		{allowed, unix.SYS_IOCTL, nil},
		{refused, unix.SYS_PTRACE, nil},
		{refused, unix.SYS_PROCESS_VM_READV, nil},
		{refused, unix.SYS_PROCESS_VM_WRITEV, nil},
		{refused, unix.SYS_MOUNT, nil},
		{refused, unix.SYS_FINIT_MODULE, nil},
		{refused, unix.SYS_BPF, nil},
		{refused, unix.SYS_CONNECT, nil},
		{absent, unix.SYS_IO_URING_SETUP, nil},
		{absent, unix.SYS_FCHMODAT2, nil},
		{absent, x32 | unix.SYS_CONNECT, nil},
		{allowed, unix.SYS_SOCKET, []uint64{unix.AF_UNIX, unix.SOCK_STREAM | unix.SOCK_CLOEXEC}},
		{refused, unix.SYS_SOCKET, []uint64{unix.AF_UNIX, unix.SOCK_DGRAM}},
		{refused, unix.SYS_SOCKETPAIR, []uint64{unix.AF_UNIX, unix.SOCK_DGRAM}},
		{refused, unix.SYS_SOCKET, []uint64{unix.AF_INET6, unix.SOCK_STREAM}},
		{refused, unix.SYS_SOCKET, []uint64{unix.AF_VSOCK, unix.SOCK_STREAM}},
		{allowed, unix.SYS_CLONE, []uint64{unix.CLONE_VM | unix.CLONE_THREAD}},
		{refused, unix.SYS_CLONE, []uint64{uint64(unix.SIGCHLD)}},
		{allowed, unix.SYS_PRCTL, []uint64{unix.PR_SET_NAME}},
		{refused, unix.SYS_PRCTL, []uint64{unix.PR_SET_PDEATHSIG}},
		{refused, unix.SYS_MADVISE, []uint64{0, 5 << 30, unix.MADV_HUGEPAGE}},
		{allowed, unix.SYS_MADVISE, []uint64{0, 1 << 30, unix.MADV_HUGEPAGE}},
		{allowed, unix.SYS_MADVISE, []uint64{0, 5 << 30, unix.MADV_DONTFORK}},
	} {
		if got := judge(t, unix.AUDIT_ARCH_X86_64, c.call, c.args...); got != c.want {
			t.Errorf("call %d%v: got %#x, want %#x", c.call, c.args, got, c.want)
		}
	}
	if got := judge(t, unix.AUDIT_ARCH_I386, 0); got != unix.SECCOMP_RET_KILL_PROCESS {
		t.Errorf("a 32-bit call: got %#x", got)
	}
}
