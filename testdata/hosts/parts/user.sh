# An ordinary user, who may use KVM, follows the README on Debian 13's own QEMU.
install_new
has "$(qemu-system-x86_64 -version)" 'version 10.'
as_alice quick-start
