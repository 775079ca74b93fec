package supervisor

import (
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// The calls that a container may make. Among those left out are the clock's,
// modules, keys, BPF, perf, io_uring, userfaultfd, unshare and setns.
const (
	fileCalls = `access chdir chmod chown chroot close close_range copy_file_range creat dup dup2 dup3 faccessat faccessat2
		fadvise64 fallocate fchdir fchmod fchmodat fchmodat2 fchown fchownat fcntl fdatasync fgetxattr flistxattr flock fremovexattr
		fsetxattr fstat fstatfs fsync ftruncate futimesat getcwd getdents getdents64 getxattr inotify_add_watch inotify_init
		inotify_init1 inotify_rm_watch io_cancel io_destroy io_getevents io_pgetevents io_setup io_submit ioctl lchown lgetxattr link
		linkat listxattr llistxattr lremovexattr lseek lsetxattr lstat mkdir mkdirat mknod mknodat newfstatat open openat openat2
		pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink readlinkat readv removexattr rename
		renameat renameat2 rmdir sendfile setxattr splice stat statfs statx symlink symlinkat sync sync_file_range syncfs tee truncate
		umask unlink unlinkat utime utimensat utimes write writev`
	memoryCalls = `brk get_mempolicy madvise membarrier memfd_create mincore mlock mlock2 mlockall mmap mprotect mremap msync munlock
		munlockall munmap pkey_alloc pkey_free pkey_mprotect`
	processCalls = `arch_prctl capget capset clone clone3 execve execveat exit exit_group fork get_robust_list getcpu getegid geteuid
		getgid getgroups getpgid getpgrp getpid getppid getpriority getrandom getresgid getresuid getrlimit getrusage getsid gettid
		getuid ioprio_get ioprio_set landlock_add_rule landlock_create_ruleset landlock_restrict_self personality pidfd_open prctl prlimit64
		process_vm_readv process_vm_writev ptrace rseq sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr
		sched_getparam sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr sched_setparam sched_setscheduler
		sched_yield seccomp set_robust_list set_tid_address setfsgid setfsuid setgid setgroups setpgid setpriority setregid setresgid
		setresuid setreuid setrlimit setsid setuid sysinfo times uname vfork wait4 waitid`
	eventCalls = `alarm clock_getres clock_gettime clock_nanosleep epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait
		eventfd eventfd2 futex futex_waitv getitimer gettimeofday kill nanosleep pause pidfd_send_signal poll ppoll pselect6
		restart_syscall rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait
		rt_tgsigqueueinfo select setitimer sigaltstack signalfd signalfd4 tgkill time timer_create timer_delete timer_getoverrun
		timer_gettime timer_settime timerfd_create timerfd_gettime timerfd_settime tkill`
	messageCalls = `accept accept4 bind connect getpeername getsockname getsockopt listen mq_getsetattr mq_notify mq_open mq_timedreceive
		mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd recvfrom recvmmsg recvmsg semctl semget semop semtimedop sendmmsg sendmsg
		sendto setsockopt shmat shmctl shmdt shmget shutdown`
	// Jobs lack the capability for these.
	initCalls = `mount mount_setattr move_mount open_tree sethostname umount2`
)

// syscallFilter says of any other call that there is none, so that programs fall
// back on older ones. It admits no 32-bit call: socketcall hides its arguments.
func syscallFilter() *specs.LinuxSeccomp {
	allowed := strings.Join([]string{fileCalls, memoryCalls, processCalls, eventCalls, messageCalls, initCalls}, " ")
	filter := &specs.LinuxSeccomp{
		DefaultAction: specs.ActErrno, DefaultErrnoRet: new(uint(unix.ENOSYS)), Architectures: []specs.Arch{specs.ArchX86_64},
		Syscalls: []specs.LinuxSyscall{{Names: strings.Fields(allowed), Action: specs.ActAllow}},
	}
	// A network namespace does not contain every family. Vsock leads out of it.
	for _, family := range []uint64{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK} {
		filter.Syscalls = append(filter.Syscalls, specs.LinuxSyscall{Names: []string{"socket", "socketpair"}, Action: specs.ActAllow,
			Args: []specs.LinuxSeccompArg{{Index: 0, Value: family, Op: specs.OpEqualTo}}})
	}
	return filter
}
