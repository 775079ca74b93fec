package sandbox

import "time"

const (
	// standbyDelay leaves the host's cores to the restored guest's first command.
	standbyDelay = 400 * time.Millisecond
	// standbyLife is how long a standby waits to be taken.
	standbyLife = time.Minute
)

// A standby is a stage for the next checkout or fork of a machine that has just
// had one. It has never run a guest. A Host has at most one.
type standby struct {
	*stage
	owner *vm // it ends with this
}

func (h *Host) keepStandby(kind stageKind, owner *vm) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.NoSpare || h.ctx.Err() != nil || owner.ended() || h.standby != nil && h.standby.stageKind == kind {
		return
	}
	if h.standby != nil {
		h.background.Go(h.standby.discard)
	}
	sb := &standby{h.startStage(kind), owner}
	h.standby = sb
	time.AfterFunc(standbyLife, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.standby == sb {
			h.standby = nil
			h.background.Go(sb.discard)
		}
	})
}

func (h *Host) claimStandby(matches func(*standby) bool) *stage {
	h.mu.Lock()
	defer h.mu.Unlock()
	sb := h.standby
	if sb == nil || !matches(sb) {
		return nil
	}
	h.standby = nil
	return sb.stage
}

func (v *vm) dismissStandby() {
	if st := v.host.claimStandby(func(sb *standby) bool { return sb.owner == v }); st != nil {
		st.discard()
	}
}
