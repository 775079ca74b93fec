# is_measured checks the stats of the sandbox in this folder against what its guest does.
# It needs outside.bash and net=none, and leaves the sandbox running.
is_measured() {
	local cpu memory used received sent port
	above() { awk -v a="$(key "$1" stats)" -v b="$2" 'BEGIN { exit !(a > b) }'; }
	cpu=$(key cpu_seconds stats) memory=$(key memory_used stats) used=$(key disk_used stats) received=$(key received stats) sent=$(key sent stats)
	[ "$memory" -gt 0 ]
	[ "$used" -gt 0 ]

	start_job spin 'while :; do :; done'
	eventually above cpu_seconds "$((${cpu%.*} + 1))"
	above cpu_percent 0
	is "$(harness top "$BOX" --json | jq '.[0].cpu_percent > 0')" true
	rmdir jobs/spin

	guest 'dd if=/dev/zero of=/dev/shm/held bs=1M count=32 2>/dev/null; yes | head -c 4194304 >/root/filler; sync'
	above memory_used "$((memory + (16 << 20)))"
	above disk_written "$((4 << 20))"

	head -c 300000 /dev/zero >"$WORK/large"
	serve port
	echo allow "host.internal:$port" >ctl
	guest "wget -qO /dev/null http://host.internal:$port/large"
	above received "$((received + 300000))"
	above sent "$sent"
	not above sent "$((sent + 100000))"
	echo set net none >ctl

	# A sandbox at rest keeps its totals, and looking does not wake it.
	cpu=$(key cpu_seconds stats)
	for verb in pause stop; do
		echo $verb >ctl
		eventually above disk_used "$((used + (3 << 20)))"
		eventually holds_no_memory
		not above cpu_percent 0
		above cpu_seconds "$((${cpu%.*} - 1))"
		has "$(harness top --once)" "$BOX "
		not in_state running
	done
	echo start >ctl
	above cpu_seconds "$cpu"
	guest 'rm /root/filler'
}

holds_no_memory() { [ "$(key memory_used stats)" = 0 ]; }
