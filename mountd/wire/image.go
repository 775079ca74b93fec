package wire

import "time"

// An Image is one in the daemon's cache.
type Image struct {
	Name   string    `json:"name"`
	Digest string    `json:"digest"`
	Size   int64     `json:"size"`
	Made   time.Time `json:"created_at"`
}

// A Tag is another name for a built image.
type Tag struct {
	As string `json:"as"`
}
