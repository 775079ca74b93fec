package sandbox

// A Parent is the sandbox that another was forked from.
type Parent struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// Parent returns the zero value for a sandbox that is no fork. One that is gone
// for good has the name that it had at the fork.
func (s *Sandbox) Parent() Parent {
	s.mu.Lock()
	parent := s.record.Parent
	s.mu.Unlock()
	if parent.ID == "" {
		return parent
	}
	h := s.host
	if living := h.ByID(parent.ID); living != nil {
		return Parent{parent.ID, living.Name()}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if removed, ok := h.removed[parent.ID]; ok {
		parent.Name = removed.Name
	}
	return parent
}
