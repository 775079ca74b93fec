# What a guest has freed leaves its commits, even if it came from an earlier one.

# stored TREE prints how many MiB of that tree the head holds.
stored() { awk -v tree="$1" '$1 == tree { n++ } END { print int(n / 256) }' head/manifest; }
commits_less() { sleep 1 && echo commit >ctl && (($(stored "$1") < $2)); }

new_box
echo commit >ctl
memory=$(stored memory)
kept=$(guest 'head -c 1M /dev/urandom | tee /root/kept /dev/shm/kept | md5sum')
guest 'for i in $(seq 80); do cat /root/kept; done >/dev/shm/large'
echo fork "$BOX-copy" >ctl
(($(stored memory) >= memory + 70))

for box in "$BOX" "$BOX-copy"; do (cd "$H/$box" && guest 'rm /dev/shm/large'); done
for box in "$BOX" "$BOX-copy"; do
	cd "$H/$box"
	eventually commits_less memory $((memory + 30))
	echo checkout HEAD >ctl
	is "$(guest 'md5sum </dev/shm/kept')" "$kept"
done
