package web

import (
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"

	"harness/fs"
)

const (
	maxAccounts  = 4096 // the longest idle is forgotten, and starts afresh
	burstSeconds = 2
)

// Rates holds a bucket of requests for each account.
type Rates struct {
	perSecond int

	mu      sync.Mutex
	buckets *simplelru.LRU[string, *rate.Limiter]
}

// NewRates lets each account make that many requests a second.
func NewRates(perSecond int) *Rates {
	buckets, _ := simplelru.NewLRU[string, *rate.Limiter](maxAccounts, nil) // fails only for a size below 1
	return &Rates{perSecond: perSecond, buckets: buckets}
}

// Take counts a request, or refuses it and says how long the account should wait.
func (r *Rates) Take(account string) (time.Duration, error) {
	if account == "" {
		return 0, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	bucket, ok := r.buckets.Get(account)
	if !ok {
		bucket = rate.NewLimiter(rate.Limit(r.perSecond), burstSeconds*r.perSecond)
		r.buckets.Add(account, bucket)
	}
	if bucket.Allow() {
		return 0, nil
	}
	return max(1, time.Second/time.Duration(r.perSecond)), fs.Errorf(syscall.EAGAIN,
		"the request rate is over the limit of %d a second; slow down, or raise limits.rate in config.toml", r.perSecond)
}
