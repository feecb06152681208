package talostest

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/cosi-project/runtime/pkg/state/protobuf/server"
	"github.com/siderolabs/talos/pkg/machinery/api/cluster"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/api/storage"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

const (
	// replyGrace is how long a closing session may take to flush its last replies.
	replyGrace = 10 * time.Second
	// reopenDelay is the wait before another try at a port that something else holds.
	reopenDelay = 250 * time.Millisecond
	// oldMaxMessageSize is gRPC's default, which Talos kept until 1.5.
	oldMaxMessageSize = 4 << 20
)

// session is one life of a node's Talos API: a boot has one for maintenance mode and one for mutual TLS.
type session struct {
	node        *Node
	boot        *boot
	maintenance bool
	ctx         context.Context
	cancel      context.CancelFunc
	listeners   []net.Listener
	connections connections
	server      *grpc.Server

	mu     sync.Mutex
	tlsFor certificateInputs
	tls    *tls.Config
}

type certificateInputs struct {
	active, signer *machineConfig
	uncertified    netip.Addr
}

type ending bool

const (
	gracefully ending = true
	abruptly   ending = false
)

func (n *Node) reconcileSession(signers []*machineConfig) {
	b, maintenance := n.boot, !n.configured()

	switch {
	case maintenance:
	case !n.installed && !n.release.since(13):
		// Older releases start the API only after the install.
	case n.controlPlane():
		b.signer = n.active
	default:
		n.askTrustd(signers)
	}

	if b.session != nil && b.session.maintenance != maintenance {
		b.session.close(gracefully)
		b.session = nil
	}

	if b.session == nil && !b.reopening && !n.lost && (maintenance || b.signer != nil) {
		n.openSession(maintenance)
	}

	if b.spareListener != nil {
		_ = b.spareListener.Close()
		b.spareListener = nil
	}

	if !b.announced {
		b.announced = true

		n.report(EventUp)
	}
}

func (n *Node) openSession(maintenance bool) {
	b, listener := n.boot, n.boot.spareListener
	b.spareListener = nil

	if listener == nil {
		var err error

		listener, err = listenLoopback(n.Endpoint())
		if err != nil {
			n.network.options.logf("talostest: node %s will try to listen again: %v", n.address, err)

			b.reopening = true
			n.network.after(b.ctx, reopenDelay, func() { b.reopening = false })

			return
		}
	}

	s := &session{node: n, boot: b, maintenance: maintenance, listeners: append(n.listenOnExtraAddresses(), listener)}
	s.ctx, s.cancel = context.WithCancel(b.ctx)

	maxMessageSize := constants.GRPCMaxMessageSize
	if !n.release.since(5) {
		maxMessageSize = oldMaxMessageSize
	}

	s.server = grpc.NewServer(
		grpc.Creds(credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: s.handshake})),
		grpc.MaxRecvMsgSize(maxMessageSize),
		grpc.UnaryInterceptor(s.routeUnary),
		grpc.StreamInterceptor(s.routeStream),
	)

	registerServices(s.server)

	b.session = s

	for _, listener := range s.listeners {
		go func() { _ = s.server.Serve(trackingListener{listener, &s.connections}) }() // ends with the listener
	}
}

func (n *Node) listenOnExtraAddresses() (listeners []net.Listener) {
	if !n.listensOnAll {
		return nil
	}

	for _, address := range n.extraAddresses {
		if listener, err := listenLoopback(apiEndpoint(address)); err != nil {
			n.network.options.logf("talostest: node %s: %v", n.address, err)
		} else {
			listeners = append(listeners, listener)
		}
	}

	return listeners
}

func (b *boot) closeListeners() {
	if b.session != nil {
		b.session.close(gracefully)
	}

	if b.spareListener != nil {
		_ = b.spareListener.Close()
	}

	b.session, b.spareListener = nil, nil
}

// close frees the port at once. A graceful end lets replies that are on their way arrive.
func (s *session) close(how ending) {
	nw := s.node.network

	for _, listener := range s.listeners {
		_ = listener.Close()
	}

	if how == abruptly {
		s.connections.dropAll()
	}

	s.cancel()

	nw.running.Go(func() {
		ctx, cancel := context.WithTimeout(nw.ctx, replyGrace)
		defer cancel()

		// Waiting for handlers would tie the network's Close to a hook that blocks.
		go func() {
			s.server.GracefulStop()
			cancel()
		}()

		<-ctx.Done()
		s.connections.dropAll()
	})
}

func (s *session) handshake(*tls.ClientHelloInfo) (*tls.Config, error) {
	n := s.node

	var (
		inputs         certificateInputs
		names          []string
		checkUsage     bool
		maintenanceKey func() *maintenanceCertificate
	)

	err := n.network.await(s.ctx, func() bool {
		maintenanceKey = n.maintenanceKey

		if n.configured() && n.boot == s.boot {
			inputs, names, checkUsage = certificateInputs{n.active, s.boot.signer, s.boot.uncertified}, n.apiNames(), n.checksKeyUsage()
		}

		return !n.silent()
	})
	if err != nil {
		return nil, err
	}

	config := &tls.Config{MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true}

	if s.maintenance {
		certificate := maintenanceKey()
		config.Certificates = []tls.Certificate{certificate.tls}

		return config, certificate.err
	}

	if inputs.active == nil {
		return nil, errors.New("the node has lost its config")
	}

	s.mu.Lock()
	defer s.mu.Unlock()

	if s.tlsFor == inputs && time.Until(s.tls.Certificates[0].Leaf.NotAfter) > serverCertificateLifetime/2 {
		return s.tls, nil
	}

	certificate, err := leaf{commonName: n.bootHostname, names: names, usages: serverUsage, lifetime: serverCertificateLifetime}.
		issueTLS(inputs.signer.provider.Machine().Security().IssuingCA())
	if err != nil {
		return nil, err
	}

	config.Certificates = []tls.Certificate{certificate}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, poolOf(inputs.signer.machineTrust())

	if checkUsage {
		config.VerifyConnection = requireClientUsage
	}

	s.tlsFor, s.tls = inputs, config

	return config, nil
}

// connections are those that a session has accepted, so that it can break them.
type connections struct {
	open sync.Map // net.Conn to nothing
}

type trackingListener struct {
	net.Listener
	*connections
}

type trackedConn struct {
	net.Conn

	*connections
}

func (l trackingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}

	l.open.Store(conn, nil)

	return trackedConn{Conn: conn, connections: l.connections}, nil
}

func (c trackedConn) Close() error {
	c.open.Delete(c.Conn)

	return c.Conn.Close()
}

func (c *connections) drop(remote net.Addr) {
	for key := range c.open.Range {
		if conn, ok := key.(net.Conn); ok && conn.RemoteAddr().String() == remote.String() {
			_ = conn.Close()
		}
	}
}

func (c *connections) dropAll() {
	for key := range c.open.Range {
		if conn, ok := key.(net.Conn); ok {
			_ = conn.Close()
		}
	}
}

func registerServices(on *grpc.Server) {
	machine.RegisterMachineServiceServer(on, machineService{})
	machine.RegisterImageServiceServer(on, imageService{})
	machine.RegisterLifecycleServiceServer(on, lifecycleService{})
	cluster.RegisterClusterServiceServer(on, clusterService{})
	storage.RegisterStorageServiceServer(on, storageService{})
	cosiapi.RegisterStateServer(on, server.NewState(resourceState{}))
}
