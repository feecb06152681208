// Package netif describes a network interface, as a node reports it and a config selects it.
package netif

// Link is a network interface of a machine.
type Link struct {
	// Names are its own, and then its aliases.
	Names                                        []string
	HardwareAddr, PermanentAddr, Driver, BusPath string
	Physical                                     bool
}
