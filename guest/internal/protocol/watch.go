package protocol

// FeatureWatch is that of an init that answers OpenWatch.
const FeatureWatch = "watch"

// One Changes is full at MaxChanges bytes, and the rest wait for the next. A
// change counts ChangeCost beside its name.
const (
	MaxChanges = MaxReply / 2
	ChangeCost = 32
)

// A Watch asks to hear of changes in a folder. The path has no links in it.
type Watch struct {
	Path      string
	Recursive bool
}

func (w *Watch) fields(c *codec) {
	c.string(&w.Path)
	c.flag(&w.Recursive)
}

// A Poll asks for the changes up to now. With Wait, the answer comes only once there is one.
type Poll struct{ Wait bool }

func (p *Poll) fields(c *codec) { c.flag(&p.Wait) }

// What can happen to a file.
const (
	Created     = 1 // or moved here
	Written     = 2
	Removed     = 3
	MovedAway   = 4
	AttrChanged = 5
)

// Changes are what happened, in order, and to which paths below the watched folder.
type Changes struct {
	Kinds []byte
	Names []string
}

func (s *Changes) fields(c *codec) {
	c.bytes(&s.Kinds)
	c.strings(&s.Names)
	if c.decoding && (len(s.Kinds) != len(s.Names) || len(s.Names) > MaxChanges/ChangeCost) {
		c.fail()
	}
}
