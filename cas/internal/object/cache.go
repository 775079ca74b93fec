package object

import "sync"

const (
	locationShards = 64
	shardSlots     = 2048

	maxDamaged = 1 << 16
)

// A locationCache spares reads the index. Its answers may be stale: the reader
// notices by the hash, and asks the index.
type locationCache [locationShards]struct {
	mu    sync.Mutex
	slots [shardSlots]cachedLocation
}

type cachedLocation struct {
	tag tag
	at  location
}

func (c *locationCache) get(t tag) location {
	shard := &c[t%locationShards]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if slot := shard.slots[t/locationShards%shardSlots]; slot.tag == t {
		return slot.at
	}
	return location{}
}

func (c *locationCache) put(t tag, at location) {
	shard := &c[t%locationShards]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	shard.slots[t/locationShards%shardSlots] = cachedLocation{t, at}
}

// A damageSet is the objects that reads have found damaged. Once it is full it
// claims every object, which only makes writes more careful.
type damageSet struct {
	mu   sync.RWMutex
	keys map[Key]bool
}

func (d *damageSet) add(key Key) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.keys == nil {
		d.keys = map[Key]bool{}
	}
	if len(d.keys) < maxDamaged {
		d.keys[key] = true
	}
}

func (d *damageSet) has(key Key) bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.keys[key] || len(d.keys) == maxDamaged
}
