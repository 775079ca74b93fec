package launch

import (
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// refusedCalls are those that no VMM needs and that reach beyond Landlock.
func refusedCalls() []uint32 {
	return []uint32{
		// Other processes, and new ones.
		unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PROCESS_MADVISE,
		unix.SYS_PIDFD_OPEN, unix.SYS_PIDFD_GETFD, unix.SYS_PIDFD_SEND_SIGNAL, unix.SYS_KCMP, unix.SYS_KILL,
		unix.SYS_RT_SIGQUEUEINFO, unix.SYS_FORK, unix.SYS_VFORK,
		// Landlock does not guard connections to a socket file.
		unix.SYS_CONNECT,
		// Nor does it guard a file's attributes.
		unix.SYS_CHMOD, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_CHOWN, unix.SYS_FCHOWN, unix.SYS_LCHOWN, unix.SYS_FCHOWNAT,
		unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR,
		unix.SYS_UTIME, unix.SYS_UTIMES, unix.SYS_UTIMENSAT, unix.SYS_FUTIMESAT, unix.SYS_TRUNCATE,
		unix.SYS_INOTIFY_ADD_WATCH, unix.SYS_FANOTIFY_INIT, unix.SYS_OPEN_BY_HANDLE_AT,
		// Mounts and namespaces.
		unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT,
		unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR,
		unix.SYS_UNSHARE, unix.SYS_SETNS,
		// What the processes of one user share.
		unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_KEYCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,
		unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
		unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL,
		// The kernel itself.
		unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD,
		unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG, unix.SYS_REBOOT, unix.SYS_ACCT,
		unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_IOPL, unix.SYS_IOPERM, unix.SYS_MODIFY_LDT, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD,
	}
}

// absentCalls hide their arguments from a filter. Told that they do not exist,
// programs fall back on older ones.
func absentCalls() []uint32 {
	return []uint32{unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER}
}

// lastReviewedCall bounds the lists above. Later calls, and the x32 ABI, are absent.
const lastReviewedCall = unix.SYS_SET_MEMPOLICY_HOME_NODE

// Offsets in struct seccomp_data. An argument's is that of its low half.
const (
	offsetCall = 0
	offsetArch = 4
	offsetArg0 = 16
	offsetArg1 = 24
	offsetArg2 = 32
)

type program = []unix.SockFilter

func filter(guestMemory int64) program {
	allow := verdict(unix.SECCOMP_RET_ALLOW)
	refuse := verdict(unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM))
	absent := verdict(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS))
	// A datagram socket could send to any address without connecting.
	unixStreamOnly := slices.Concat(
		load(offsetArg0), unless(unix.BPF_JEQ, unix.AF_UNIX, refuse),
		load(offsetArg1), mask(0xf), unless(unix.BPF_JEQ, unix.SOCK_STREAM, refuse), allow)
	threadsOnly := slices.Concat(load(offsetArg0), when(unix.BPF_JSET, unix.CLONE_THREAD, allow), refuse)
	keepDeathSignal := slices.Concat(load(offsetArg0), when(unix.BPF_JEQ, unix.PR_SET_PDEATHSIG, refuse), allow)
	selfOnly := slices.Concat(load(offsetArg0), when(unix.BPF_JEQ, 0, allow), refuse)
	// Advised to use huge pages, some kernels (6.1 is one) read 4 MiB of the
	// memory file for a page touched. QEMU has no option to withhold that advice.
	smallGuestPages := slices.Concat(
		load(offsetArg2), unless(unix.BPF_JEQ, unix.MADV_HUGEPAGE, allow),
		load(offsetArg1), unless(unix.BPF_JEQ, uint32(guestMemory), allow),
		load(offsetArg1+4), unless(unix.BPF_JEQ, uint32(guestMemory>>32), allow), refuse)

	p := slices.Concat(
		load(offsetArch), unless(unix.BPF_JEQ, unix.AUDIT_ARCH_X86_64, verdict(unix.SECCOMP_RET_KILL_PROCESS)),
		load(offsetCall), when(unix.BPF_JGT, lastReviewedCall, absent),
		when(unix.BPF_JEQ, unix.SYS_SOCKET, unixStreamOnly),
		when(unix.BPF_JEQ, unix.SYS_SOCKETPAIR, unixStreamOnly),
		when(unix.BPF_JEQ, unix.SYS_CLONE, threadsOnly),
		when(unix.BPF_JEQ, unix.SYS_PRCTL, keepDeathSignal),
		when(unix.BPF_JEQ, unix.SYS_MADVISE, smallGuestPages),
		when(unix.BPF_JEQ, unix.SYS_PRLIMIT64, selfOnly))
	for _, call := range absentCalls() {
		p = append(p, when(unix.BPF_JEQ, call, absent)...)
	}
	for _, call := range refusedCalls() {
		p = append(p, when(unix.BPF_JEQ, call, refuse)...)
	}
	return append(p, allow...)
}

func load(offset uint32) program {
	return program{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

func mask(bits uint32) program {
	return program{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: bits}}
}

func verdict(action uint32) program {
	return program{{Code: unix.BPF_RET | unix.BPF_K, K: action}}
}

// when runs then, which must end in a verdict, if the loaded word passes the test.
func when(test uint16, value uint32, then program) program {
	return append(program{{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: uint8(len(then))}}, then...)
}

func unless(test uint16, value uint32, then program) program {
	return append(program{{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(len(then))}}, then...)
}

func restrictSyscalls(guestMemory int64) error {
	_, err := install(filter(guestMemory), 0)
	return err
}

// install adds a filter to this thread's. It returns a listener if the flags ask for one.
func install(p program, flags uintptr) (int, error) {
	header := unix.SockFprog{Len: uint16(len(p)), Filter: &p[0]}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&header)))
	if errno != 0 {
		return -1, os.NewSyscallError("seccomp", errno)
	}
	return int(listener), nil
}
