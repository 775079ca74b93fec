package wire

// ShellVariable names, in a command's environment, the shell for a script that
// has no #! line. If the guest lacks that program, sh runs the script.
const ShellVariable = "HARNESS_SHELL"
