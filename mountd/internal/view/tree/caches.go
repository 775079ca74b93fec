package tree

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"harness/cas"
	"harness/fs/ext4"
)

// commitCaches hold what is slow to work out from a commit. None of it keeps a
// dropped commit from being collected.
type commitCaches struct {
	images        *lru.Cache[cas.Root, *ext4.Image]
	changes       *lru.Cache[[2]cas.Root, string]
	chunks        *lru.Cache[cas.Hash, []cas.Hash]
	manifestSizes *lru.Cache[cas.Hash, int64]
}

func newCommitCaches() *commitCaches {
	return &commitCaches{newCache[cas.Root, *ext4.Image](16), newCache[[2]cas.Root, string](8),
		newCache[cas.Hash, []cas.Hash](2), newCache[cas.Hash, int64](1024)}
}

func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](size) // fails only for a size below 1
	return cache
}

func cached[K comparable, V any](cache *lru.Cache[K, V], key K, compute func() (V, error)) (V, error) {
	if value, ok := cache.Get(key); ok {
		return value, nil
	}
	value, err := compute()
	if err == nil {
		cache.Add(key, value)
	}
	return value, err
}
