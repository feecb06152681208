//go:build !linux

package talostest

import "syscall"

// dieWithParent has no means outside Linux: there, only closing the network ends its children.
func dieWithParent() *syscall.SysProcAttr { return nil }
