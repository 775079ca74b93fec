package api

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"
)

const (
	maxAccounts  = 4096 // the longest idle is forgotten, and starts afresh
	burstSeconds = 2
)

// rates holds a bucket of requests for each account.
type rates struct {
	perSecond int

	mu      sync.Mutex
	buckets *simplelru.LRU[string, *rate.Limiter]
}

func newRates(perSecond int) *rates {
	buckets, _ := simplelru.NewLRU[string, *rate.Limiter](maxAccounts, nil) // fails only for a size below 1
	return &rates{perSecond: perSecond, buckets: buckets}
}

// take counts a request, or returns how long the account should wait.
func (r *rates) take(account string) time.Duration {
	if account == "" {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	bucket, ok := r.buckets.Get(account)
	if !ok {
		bucket = rate.NewLimiter(rate.Limit(r.perSecond), burstSeconds*r.perSecond)
		r.buckets.Add(account, bucket)
	}
	if bucket.Allow() {
		return 0
	}
	return max(1, time.Second/time.Duration(r.perSecond))
}
