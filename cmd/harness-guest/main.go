// Command harness-guest is PID 1 of every guest. The kernel runs it, as /init
// of the initramfs.
package main

import "harness/guest/agent"

func main() { agent.Main() }
