package machine

import "time"

const (
	// standbyDelay leaves the host's cores to the restored guest's first command.
	standbyDelay = 400 * time.Millisecond
	// standbyLife is how long a standby waits to be taken.
	standbyLife = time.Minute
)

// A standby is a stage for the next checkout or fork of a machine that has just
// had one. It has never run a guest. A Pool has at most one.
type standby struct {
	*Stage
	owner *Machine // it ends with this
}

func (p *Pool) keepStandby(kind stageKind, owner *Machine) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.config.NoSpare || p.ctx.Err() != nil || owner.ended() || p.standby != nil && p.standby.stageKind == kind {
		return
	}
	if p.standby != nil {
		p.background.Go(p.standby.discard)
	}
	sb := &standby{p.startStage(kind), owner}
	p.standby = sb
	time.AfterFunc(standbyLife, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.standby == sb {
			p.standby = nil
			p.background.Go(sb.discard)
		}
	})
}

func (p *Pool) claimStandby(matches func(*standby) bool) *Stage {
	p.mu.Lock()
	defer p.mu.Unlock()
	sb := p.standby
	if sb == nil || !matches(sb) {
		return nil
	}
	p.standby = nil
	return sb.Stage
}

func (m *Machine) dismissStandby() {
	if st := m.pool.claimStandby(func(sb *standby) bool { return sb.owner == m }); st != nil {
		st.discard()
	}
}
