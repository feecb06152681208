package talostest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"syscall"

	"github.com/siderolabs/talos/pkg/machinery/constants"
)

var localhost = netip.AddrFrom4([4]byte{127, 0, 0, 1})

func parseLoopback(text string) (netip.Addr, error) {
	if text == "localhost" {
		return localhost, nil
	}

	address, err := netip.ParseAddr(strings.Trim(text, "[]"))
	if err != nil || !address.IsLoopback() {
		return netip.Addr{}, fmt.Errorf("%q is not a loopback address; use one in 127.0.0.0/8, or ::1", text)
	}

	return address.Unmap(), nil
}

// listenLoopback is the only way in which the package listens for connections.
func listenLoopback(hostPort string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, fmt.Errorf("%q is not host:port: %w", hostPort, err)
	}

	address, err := parseLoopback(host)
	if err != nil {
		return nil, err
	}

	return net.Listen("tcp", net.JoinHostPort(address.String(), port))
}

// claimAddress picks an address in 127/8. A UDP socket marks it as taken for
// other processes, also while the node is down. A host that has only
// 127.0.0.1 gets no socket, and the address serves for routing alone.
func claimAddress() (netip.Addr, io.Closer, error) {
	for {
		var octets [4]byte

		_, _ = rand.Read(octets[:]) // never fails

		// 127.0.x.y is left to callers that choose their addresses.
		address := netip.AddrFrom4([4]byte{127, 1 + octets[1]%254, octets[2], 1 + octets[3]%254})
		claim, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(address, constants.ApidPort)))

		switch {
		case err == nil:
			return address, claim, nil
		case errors.Is(err, syscall.EADDRNOTAVAIL):
			return address, nil, nil
		case !errors.Is(err, syscall.EADDRINUSE):
			return netip.Addr{}, nil, fmt.Errorf("claiming a loopback address: %w", err)
		}
	}
}

// takeAddress settles the node's address and endpoint, and opens its first listener.
func (n *Node) takeAddress(opts NodeOptions) (listener net.Listener, err error) {
	if opts.Address == "" {
		n.address, n.claim, err = claimAddress()
	} else {
		n.address, err = parseLoopback(opts.Address)
	}

	if err != nil {
		return nil, err
	}

	switch {
	case opts.Listen != "":
		listener, err = listenLoopback(opts.Listen)
	case opts.Address == "" && n.claim == nil:
		listener, err = listenLoopback("127.0.0.1:0")
	default:
		listener, err = listenLoopback(netip.AddrPortFrom(n.address, constants.ApidPort).String())
	}

	if err != nil {
		n.releaseAddress()

		return nil, err
	}

	n.endpoint = listener.Addr().String()

	return listener, nil
}

func (n *Node) releaseAddress() {
	if n.claim != nil {
		_ = n.claim.Close()
	}
}
