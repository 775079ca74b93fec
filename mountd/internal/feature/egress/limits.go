package egress

import "time"

// What one guest may take.
const (
	maxConnections = 512
	tcpBuffer      = 256 << 10 // of a connection, from the guest
	busyBuffer     = 4 * 65468 // four whole segments, on their way through
	sendBuffer     = 512 << 10 // toward the guest
	wideBuffer     = 2 << 20   // in its place, for a download
	maxWide        = 4         // connections with that, which fill half of maxQueuedBytes
	maxFlows       = 256       // UDP
	maxFlowBytes   = 64 << 10  // waiting to be sent on one flow
	maxQueries     = 64        // being answered
	queryRate      = 200       // a second
	queryBurst     = 1000
	maxQueued      = 4096 // packets on their way to the guest
	maxQueuedBytes = 16 << 20
	maxLogEntries  = 1000
	maxHeaderBytes = 64 << 10 // of a request that the daemon reads
)

const (
	maxPacket = 65535
	maxNames  = 1 << 16 // in a home

	dialTimeout   = 30 * time.Second
	lookupTimeout = 8 * time.Second
	// Behind a proxy the host's DNS may never answer, and is not needed.
	proxiedLookupTimeout = 2 * time.Second
	flowIdleTimeout      = time.Minute
	answerTTL            = 60 // seconds
)
