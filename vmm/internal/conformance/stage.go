package conformance

import (
	"bytes"
	"errors"
	"syscall"
	"testing"

	"harness/vmm"
)

// RunStaging checks a back end that is a vmm.Stager.
func RunStaging(t *testing.T, b vmm.Backend) { run(t, b, stagingCases()) }

func stagingCases() []testCase {
	return []testCase{
		{"StagedMachineBecomesAnother", stagedMachineBecomesAnother},
		{"BadPatchIsRefused", badPatchIsRefused},
	}
}

// stage starts a VMM on one snapshot's memory, with another's disk.
func (b *bench) stage(t *testing.T, on, target snapshot) (*vm, vmm.Staged) {
	on.disk = target.disk
	v := b.prepare(t, on)
	staged, err := b.backend.(vmm.Stager).Stage(v.ctx, v.spec)
	v.adopt(staged, err)
	v.stored = target.memory
	return v, staged
}

func differingPages(a, b *image) (pages []vmm.Extent) {
	for offset := int64(0); offset < a.size; offset += vmm.PageSize {
		if !bytes.Equal(a.pages[offset], b.pages[offset]) {
			pages = append(pages, vmm.Extent{Offset: offset, Length: vmm.PageSize})
		}
	}
	return pages
}

func stagedMachineBecomesAnother(t *testing.T, b *bench) {
	source := b.restore(t, b.template)
	source.sh("echo early | tee /dev/shm/note /note")
	early := source.commit()
	source.sh("echo late | tee /dev/shm/note /note; head -c 4194304 /dev/urandom >/dev/shm/data")
	late := source.commit()
	source.Kill()

	for want, from := range map[string][2]snapshot{"late": {early, late}, "early": {late, early}} {
		on, target := from[0], from[1]
		v, staged := b.stage(t, on, target)
		must(t, staged.Run(v.ctx, target.state, target.memory, differingPages(on.memory, target.memory)))
		v.connect()
		v.expect("cat /dev/shm/note /note; echo next >/dev/shm/note", want+"\n"+want)
		// The next capture builds on the target, and not on the file that is mapped.
		v = v.swap()
		v.expect("cat /dev/shm/note /note", "next\n"+want)
		v.Kill()
	}
}

func badPatchIsRefused(t *testing.T, b *bench) {
	s := b.template
	v, staged := b.stage(t, s, s)
	for _, bad := range []vmm.Extent{
		{Offset: -vmm.PageSize, Length: vmm.PageSize}, {Offset: s.memory.size, Length: vmm.PageSize}, {Offset: 1, Length: vmm.PageSize}, {Length: 1},
	} {
		if err := staged.Run(v.ctx, s.state, s.memory, []vmm.Extent{bad}); !errors.Is(err, syscall.EINVAL) {
			t.Errorf("the extent %+v gave %v", bad, err)
		}
	}
}
