package sandbox

// An Origin is the sandbox whose commit an image was made from.
type Origin struct {
	ID  string   `json:"id"`
	Env []string `json:"env,omitempty"` // its setting, which the image's sandboxes begin with
}

// SaveAsImage stores one of the sandbox's commits as the image b, of which it takes
// the name and the maker. With memory, its sandboxes wake where the commit was.
func (s *Sandbox) SaveAsImage(b Built, commit *Commit, memory bool, mayReplace func(old Built) error) (Built, error) {
	for _, root := range commit.snapshot.Trees {
		defer s.host.Pin(root)()
	}
	kept := *commit
	kept.snapshot.Sources, kept.snapshot.Shape.Image = nil, b.Name // an image has no history
	b.Shape, b.Disk, b.Origin = kept.Shape(), kept.Disk(), &Origin{ID: s.id, Env: s.Info().Settings.Env}
	if !memory {
		return s.host.SaveBuilt(b, nil, mayReplace)
	}
	return s.host.SaveBuilt(b, &kept, mayReplace)
}
