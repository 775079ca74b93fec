package supervisor

import (
	"math/rand/v2"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// gVisor gives its guest as many CPUs as it may run on at its start. So it is
// started on a few, and then let onto all, where its cgroup limits it.

// narrowAffinity keeps the calling thread and its children to that many CPUs. It
// returns those that it had, and whether they were more.
func narrowAffinity(cpus int) (all unix.CPUSet, narrowed bool) {
	if unix.SchedGetaffinity(0, &all) != nil || all.Count() <= cpus {
		return all, false
	}
	var few unix.CPUSet
	for _, cpu := range rand.Perm(len(all) * 64) {
		if all.IsSet(cpu) && few.Count() < cpus {
			few.Set(cpu)
		}
	}
	return all, unix.SchedSetaffinity(0, &few) == nil
}

// widenAffinity lets the listed threads onto those CPUs. One may make another
// before it is reached, so it goes on until it finds none to change.
func widenAffinity(all unix.CPUSet, threads func() ([]byte, error)) error {
	const mostRounds = 20
	for range mostRounds {
		list, err := threads()
		changed := false
		for word := range strings.FieldsSeq(string(list)) {
			var has unix.CPUSet
			if id, _ := strconv.Atoi(word); id > 0 && unix.SchedGetaffinity(id, &has) == nil && has != all {
				changed = unix.SchedSetaffinity(id, &all) == nil || changed
			}
		}
		if !changed {
			return err
		}
	}
	return nil
}
