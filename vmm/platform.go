package vmm

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
)

// Restores returns nil if p can restore a capture made on from, and else a
// sentence that says what differs. Nothing in from is trusted to be plain text.
func (p Platform) Restores(from Platform) error {
	var was, is string
	switch {
	case p.VMM != from.VMM:
		was, is = shown(from.VMM), p.VMM
	case p.Version != from.Version:
		was, is = p.VMM+" "+shown(from.Version), p.VMM+" "+p.Version
	case p.Accel != from.Accel:
		was, is = "the accelerator "+shown(from.Accel), p.Accel
	case p.Layout < from.Layout:
		was, is = fmt.Sprint("device layout ", from.Layout), fmt.Sprintf("layouts up to %d; upgrade harness", p.Layout)
	case p.CPU != from.CPU:
		was, is = "the CPU "+shown(from.CPU), p.CPU
	default:
		return p.suitsGuest(from)
	}
	return fs.Errorf(syscall.ENOTSUP, "the memory was captured with %s, and this host has %s", was, is)
}

// suitsGuest checks what may differ between two hosts with one model of CPU, or
// on one host from boot to boot.
func (p Platform) suitsGuest(from Platform) error {
	var reasons []string
	if lacking := p.lacks(from); lacking != "" {
		reasons = append(reasons, fmt.Sprintf("the guest may be using CPU features that KVM does not offer here (%s), so restore it on a host "+
			"that has them, or undo the kernel option or firmware setting that hides them", lacking))
	}
	if from.KernelSeries != "" && from.KernelSeries != p.KernelSeries {
		reasons = append(reasons, fmt.Sprintf("the memory was captured under Linux %s, this host runs %s, and %s's snapshots are not stable "+
			"between kernel series, so restore it under a %s kernel", shown(from.HostKernel), p.HostKernel, p.VMM, shown(from.KernelSeries)))
	}
	if reasons == nil {
		return nil
	}
	return fs.Errorf(syscall.ENOTSUP, "%s", strings.Join(reasons, "; "))
}

// lacks lists the first of from's features that p does not have.
func (p Platform) lacks(from Platform) string {
	const most = 12
	offered := strings.Fields(p.Features)
	var names []string
	for name := range strings.FieldsSeq(from.Features) {
		if slices.Contains(offered, name) {
			continue
		}
		if len(names) == most {
			return strings.Join(names, ", ") + " and more"
		}
		names = append(names, shown(name))
	}
	return strings.Join(names, ", ")
}

// Describe names the VMM, its version and its accelerator, safely for a sentence.
func (p Platform) Describe() string {
	return fmt.Sprintf("%s %s (%s)", shown(p.VMM), shown(p.Version), shown(p.Accel))
}

// shown quotes and shortens what is not one plain word.
func shown(text string) string {
	if regexp.MustCompile(`^[-+.~\w]{1,64}$`).MatchString(text) {
		return text
	}
	return fmt.Sprintf("%+.32q", text)
}
