# What any emulated host is made of: $machine has QEMU's arguments, and $options the kernel's.

# With ERMS, the emulator copies memory a byte at a time. The other features are slow too.
cpu=max,erms=off,fsrm=off,avx=off,avx2=off,fma=off,f16c=off,vaes=off,la57=off
# QEMU before 8.0 can spoil the flags after cmpxchg16b, which makes Linux 6.12 panic.
cpu+=,cx16=off
machine=(-M q35,sata=off,smbus=off -accel tcg -cpu "$cpu" -smp "${HARNESS_TEST_CPUS:-1}" -m "${HARNESS_TEST_MEMORY:-4096}")

# The kernel is told its TSC's rate, as calibrating it can hang. Five times the true
# rate makes its clock, and its guests', run five times slower than ours. At full
# speed, serving their timers takes half of the emulator's time, or all of it on a busy host.
khz=$(awk '/^cpu MHz/ { printf "%d", $4 * 1000 * 5; exit }' /proc/cpuinfo)
options="console=ttyS0 loglevel=5 panic=-1 sysrq_always_enabled tsc_early_khz=$khz tsc=reliable no_timer_check"
# A plain tick would deliver again an interrupt that the emulator had lost (see
# docs/testing.md). It also keeps Go's runtime from waking every 20 microseconds.
options+=" highres=off nohz=off"
# The rest only saves the emulator work.
options+=" kvm.halt_poll_ns=0 preempt=none nowatchdog transparent_hugepage=never psi=0 noautogroup audit=0 cryptomgr.notests"
options+=" mitigations=off norandmaps nokaslr lsm=landlock,yama init_on_alloc=0 hardened_usercopy=off"

# Huge pages for the emulator's table of translated code.
export GLIBC_TUNABLES=glibc.malloc.hugetlb=1
