package qemu

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"harness/vmm"
)

// A StockSpec is a machine for QEMU as it is usually run: unconfined, with
// anonymous memory, and with savevm and loadvm on a qcow2 disk.
type StockSpec struct {
	Kernel     vmm.Kernel
	Args       string // added to the kernel's command line
	MemorySize int64
	Disk       string
	Format     string // the disk's
	Snapshot   string // to start from; "" boots
}

// A Stock is such a QEMU. Its methods are called one at a time, but for those of vmm.Process.
type Stock struct {
	backend *backend
	spec    StockSpec
	cancel  context.CancelFunc
	done    chan struct{}
	err     error // set before done is closed

	monitor, link *net.UnixConn
	replies       *json.Decoder
}

// StartStock runs a stock QEMU, with the CPU and the kernel's command line of b, which is from New.
func StartStock(ctx context.Context, b vmm.Backend, spec StockSpec) (*Stock, error) {
	return b.(*backend).startStock(ctx, spec)
}

// BootStock implements vmm.Stocker.
func (b *backend) BootStock(ctx context.Context, spec vmm.Spec, kernel vmm.Kernel) (vmm.Stock, error) {
	s, err := b.startStock(ctx, StockSpec{Kernel: kernel, MemorySize: spec.MemorySize, Disk: spec.Disk, Format: "raw"})
	if err != nil {
		return nil, err
	}
	// QEMU puts a qcow2 over the raw disk itself, so qemu-img need not be installed.
	s.spec.Disk, s.spec.Format = filepath.Join(spec.Dir, "disk.qcow2"), "qcow2"
	if err := s.execute(ctx, "blockdev-snapshot-sync", map[string]string{"device": "disk", "snapshot-file": s.spec.Disk, "format": "qcow2"}); err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}

func (b *backend) stockArgs(spec StockSpec) []string {
	accel, cpu := "tcg", emulatedCPU
	if b.kvm {
		accel, cpu = "kvm", "host"
	}
	args := []string{"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-machine", "microvm,pic=off,pit=off,rtc=on,ioapic2=off",
		"-accel", accel, "-cpu", cpu, "-m", fmt.Sprint(spec.MemorySize, "B"), "-serial", "null",
		"-kernel", spec.Kernel.Image, "-initrd", spec.Kernel.Initrd, "-append", b.kernelCommandLine() + " " + spec.Args,
		"-chardev", "socket,id=monitor,fd=3", "-mon", "monitor,mode=control",
		"-drive", fmt.Sprintf("if=none,id=disk,format=%s,file=%s", spec.Format, strings.ReplaceAll(spec.Disk, ",", ",,")),
		"-device", "virtio-blk-device,drive=disk", "-device", "virtio-serial-device,max_ports=2",
		"-chardev", "socket,id=link,fd=4", "-device", "virtserialport,chardev=link,name=harness"}
	if spec.Snapshot != "" {
		args = append(args, "-loadvm", spec.Snapshot)
	}
	return args
}

func (b *backend) startStock(ctx context.Context, spec StockSpec) (*Stock, error) {
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s := &Stock{backend: b, spec: spec, cancel: cancel, done: make(chan struct{})}
	if err := s.start(life); err != nil {
		cancel()
		return nil, err
	}
	if err := s.execute(ctx, "qmp_capabilities", nil); err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}

// start runs the process, until life ends at the latest.
func (s *Stock) start(life context.Context) error {
	var said bytes.Buffer
	process := exec.CommandContext(life, s.backend.binary, s.backend.stockArgs(s.spec)...)
	process.Stderr, process.SysProcAttr = &said, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	for _, ours := range []**net.UnixConn{&s.monitor, &s.link} {
		pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		if err != nil {
			return os.NewSyscallError("socketpair", err)
		}
		theirs := os.NewFile(uintptr(pair[1]), "socket")
		defer theirs.Close()
		process.ExtraFiles = append(process.ExtraFiles, theirs)
		if *ours, err = adopt(uintptr(pair[0])); err != nil {
			return err
		}
		context.AfterFunc(life, func() { _ = (*ours).Close() })
	}
	s.replies = json.NewDecoder(s.monitor)
	if err := process.Start(); err != nil {
		return err
	}
	go func() {
		defer close(s.done)
		_ = process.Wait()
		if life.Err() == nil {
			s.err = fmt.Errorf("QEMU ended (%s): %s", process.ProcessState, bytes.TrimSpace(said.Bytes()))
		}
	}()
	return nil
}

// Kill ends QEMU and waits until it is gone.
func (s *Stock) Kill() {
	s.cancel()
	<-s.done
}

// Done is closed when QEMU has ended.
func (s *Stock) Done() <-chan struct{} { return s.done }

// Err says why QEMU has ended by itself, and is nil if it has not.
func (s *Stock) Err() error {
	select {
	case <-s.done:
		return s.err
	default:
		return nil
	}
}

// Dial returns a duplicate of the socket of the guest's serial port.
func (s *Stock) Dial(context.Context) (net.Conn, error) {
	file, err := s.link.File()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FileConn(file)
}

// Save is savevm.
func (s *Stock) Save(ctx context.Context, name string) error { return s.human(ctx, "savevm "+name) }

// Load is loadvm.
func (s *Stock) Load(ctx context.Context, name string) error { return s.human(ctx, "loadvm "+name) }

// Snapshot implements vmm.Stock. Each gets a new name, so that none has to delete another.
func (s *Stock) Snapshot(ctx context.Context) error {
	s.spec.Snapshot += "s"
	return s.Save(ctx, s.spec.Snapshot)
}

// Restore implements vmm.Stock.
func (s *Stock) Restore(ctx context.Context) (vmm.Stock, error) {
	next, err := s.backend.startStock(ctx, s.spec)
	if err != nil {
		return nil, err
	}
	return next, nil
}

func (s *Stock) human(ctx context.Context, line string) error {
	return s.execute(ctx, "human-monitor-command", map[string]string{"command-line": line})
}

// execute gives a command that has nothing to say unless it fails. If ctx ends, so does QEMU.
func (s *Stock) execute(ctx context.Context, command string, arguments map[string]string) error {
	defer context.AfterFunc(ctx, s.cancel)()
	err := json.NewEncoder(s.monitor).Encode(struct {
		Execute   string            `json:"execute"`
		Arguments map[string]string `json:"arguments,omitempty"`
	}{command, arguments})
	for err == nil {
		var reply struct{ Return, Error json.RawMessage }
		err = s.replies.Decode(&reply)
		switch text := string(reply.Return); {
		case text == "{}" || text == `""`:
			return nil
		case text != "" || reply.Error != nil:
			return fmt.Errorf("QEMU refused %s: %s%s", command, text, reply.Error)
		}
	}
	select {
	case <-s.done:
	case <-time.After(exitGrace):
	}
	return cmp.Or(ctx.Err(), s.Err(), err)
}
