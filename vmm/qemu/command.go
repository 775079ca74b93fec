package qemu

import (
	"fmt"
	"path/filepath"
	"slices"

	"harness/vmm"
	"harness/vmm/internal/launch"
)

// layout changes with anything in this file that a guest or its saved state depends on.
// Layout 2 added the balloon. It is the last device, so the others keep their
// addresses, and a guest that booted without it never looks for it.
const layout = 2

// The emulated CPU is the same on every host. It has what current binaries
// assume, and none of the wide vectors that are slow to emulate.
const (
	emulatedCPUName = "x86-64-v2"
	emulatedCPU     = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+cx16,+lahf-lm,+aes,+pclmulqdq,+rdrand,+rdtscp,+arat,-svm"
)

// Names in the VMM's folder.
const (
	memoryFile = "memory"
	diskFile   = "disk"
	kernelFile = "kernel"
	initrdFile = "initrd"
	stateFile  = "state"
)

// Descriptors of the connected sockets that the VMM inherits.
const (
	monitorFD = 3 + iota
	linkFD
	stateFD
)

func (b *backend) command(spec vmm.Spec) launch.Spec {
	prefix := filepath.Dir(filepath.Dir(b.binary))
	command := launch.Spec{
		Binary:    b.binary,
		Dir:       spec.Dir,
		ReadOnly:  map[string]string{memoryFile: spec.Memory},
		ReadWrite: map[string]string{diskFile: spec.Disk},
		System:    append(slices.Clone(b.firmware), filepath.Join(prefix, "lib"), overcommitPolicy),
		KVM:       b.kvm,
		CPUs:      spec.CPUs,
		Memory:    spec.MemorySize,
		Prefetch:  launch.NewPrefetch(spec.Memory, spec.Prefetch),
		// Before 8.2 QEMU can't open its memory read-only. Since then it can, but
		// it then keeps the pages that the guest gives back.
		Mapped: memoryFile,
	}
	memory := fmt.Sprintf("memory-backend-file,id=ram,mem-path=%s,size=%d,share=off,merge=off", memoryFile, spec.MemorySize)
	if b.overcommit {
		memory += ",reserve=off"
	}
	accel, cpu := "tcg,tb-size=128", emulatedCPU
	if b.kvm {
		accel, cpu = "kvm", "host,-vmx,-svm"
	}
	command.Args = []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
		"-machine", "microvm,memory-backend=ram,suppress-vmdesc=on,acpi=on,pic=off,pit=off,rtc=on,ioapic2=off",
		"-accel", accel, "-cpu", cpu, "-smp", fmt.Sprint(spec.CPUs),
		"-m", fmt.Sprint(spec.MemorySize, "B"), "-object", memory,
		// Device state comes without the header that a whole migration has.
		"-global", "migration.send-configuration=off",
		"-add-fd", fmt.Sprint("set=1,fd=", launch.OutputFD), "-chardev", "file,id=console,append=on,path=/dev/fdset/1", "-serial", "chardev:console",
		"-chardev", fmt.Sprint("socket,id=monitor,fd=", monitorFD), "-mon", "monitor,mode=control",
		"-blockdev", "file,node-name=disk,locking=off,discard=unmap,filename=" + diskFile,
		// A full host disk stops the guest, whose write is then tried again.
		"-device", "virtio-blk-device,drive=disk,num-queues=1,werror=enospc,rerror=report",
		"-device", "virtio-serial-device,max_ports=2",
		"-chardev", fmt.Sprint("socket,id=link,fd=", linkFD), "-device", "virtserialport,chardev=link,name=harness",
		// A page that is given back does not read as zeros, so the guest is promised nothing of it.
		"-device", "virtio-balloon-device,free-page-reporting=on,page-poison=off",
	}
	return command
}

func (b *backend) kernelCommandLine() string {
	// A panic resets the machine, and a reset ends the VMM.
	line := "console=ttyS0 loglevel=3 panic=-1 reboot=t pci=off rcupdate.rcu_expedited=1 harness.link=serial"
	if b.kvm {
		return line
	}
	// The emulated counter is the host's, and calibrating it can hang. Random
	// addresses would have every new process translated afresh, and the
	// mitigations are for a real CPU.
	line += fmt.Sprintf(" tsc_early_khz=%d tsc=reliable no_timer_check norandmaps mitigations=off harness.emulated", b.host.TSCKHz)
	if !b.version.atLeast(8, 0) {
		// This emulator can leave an operand in the flags after cmpxchg16b. Newer
		// kernels keep those flags long enough for an interrupt to save them, and panic.
		line += " clearcpuid=cx16"
	}
	// Security modules that have no policy and a scheduling group for each session
	// slow every job, and clearing and checking the kernel's buffers every packet.
	line += " lsm=landlock,yama noautogroup init_on_alloc=0 hardened_usercopy=off"
	// Each timer of an idle guest costs the host a third of a millisecond. Without
	// kcompactd, which wakes twice a second, memory is compacted when it is needed.
	return line + " nowatchdog psi=0 sysctl.vm.stat_interval=60 initcall_blacklist=kcompactd_init"
}
