// Command harness-guest is PID 1 of every guest. The kernel runs it, as /init
// of the initramfs.
package main

import "harness/guest/pid1"

func main() { pid1.Main() }
