# Memory that a guest has freed, and a file that it has deleted, leave its commits, even if it came from an earlier one.

# stored TREE prints how many MiB of that tree the head holds.
stored() { awk -v tree="$1" '$1 == tree { n++ } END { print int(n / 256) }' head/manifest; }
commits_less() { sleep 1 && echo commit >ctl && (($(stored "$1") < $2)); }

new_box
echo commit >ctl
memory=$(stored memory) disk=$(stored disk)
kept=$(guest 'head -c 1048576 /dev/urandom | tee /root/kept /dev/shm/kept | md5sum')
fill='for i in $(seq 80); do cat /root/kept; done'
if on_gvisor; then fill='head -c 83886080 /dev/urandom'; fi # it keeps equal pages once
guest "$fill"' >/dev/shm/large; head -c 16777216 /dev/shm/large >/root/large'
printf 'commit\nfork %s\n' "$BOX-copy" >ctl
(($(stored memory) >= memory + 70 && $(stored disk) >= disk + 16))

for box in "$BOX" "$BOX-copy"; do (cd "$H/$box" && guest 'head -c 8388608 /root/large >/root/brief; sync; rm /dev/shm/large /root/large /root/brief'); done
for box in "$BOX" "$BOX-copy"; do
	cd "$H/$box"
	commits_less disk $((disk + 5))
	eventually commits_less memory $((memory + 30))
	echo checkout HEAD >ctl
	is "$(guest 'md5sum </dev/shm/kept')" "$kept"
	is "$(guest 'dd if=/root/kept iflag=direct bs=64k 2>/dev/null | md5sum')" "$kept"
done
e2fsck -fn head/disk >/dev/null
