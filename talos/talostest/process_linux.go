package talostest

import "syscall"

// dieWithParent keeps a child from outliving a test that panics or is killed.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
