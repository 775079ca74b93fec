package bucket

import (
	"context"
	"sync/atomic"
)

// A Meter is a Bucket that counts the bytes of the files that pass.
type Meter struct {
	Bucket
	Sent, Fetched atomic.Int64
}

// Get implements Bucket.
func (m *Meter) Get(ctx context.Context, key string, limit int64) ([]byte, string, error) {
	content, version, err := m.Bucket.Get(ctx, key, limit)
	m.Fetched.Add(int64(len(content)))
	return content, version, err
}

// GetRange implements Bucket.
func (m *Meter) GetRange(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	content, err := m.Bucket.GetRange(ctx, key, offset, length)
	m.Fetched.Add(int64(len(content)))
	return content, err
}

// Put implements Bucket.
func (m *Meter) Put(ctx context.Context, key string, content []byte) error {
	return m.sent(content, m.Bucket.Put(ctx, key, content))
}

// Swap implements Bucket.
func (m *Meter) Swap(ctx context.Context, key string, content []byte, version string) error {
	return m.sent(content, m.Bucket.Swap(ctx, key, content, version))
}

func (m *Meter) sent(content []byte, err error) error {
	if err == nil {
		m.Sent.Add(int64(len(content)))
	}
	return err
}
