package talostest

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"time"
)

// apiServerLaunch is what a kube-apiserver is started with.
type apiServerLaunch struct {
	node        *Node
	cluster     *etcdCluster
	config      *machineConfig
	etcdAddress netip.Addr
	// exited is called once the server has stopped, or has failed to start.
	exited func()
}

// launchAPIServer returns the host:port of a ready API server, which runs until ctx ends.
func (n *Node) launchAPIServer(ctx context.Context, launch apiServerLaunch) (string, error) {
	// The last one must have let go of the port.
	select {
	case n.apiServerSlot <- struct{}{}:
	case <-ctx.Done():
		return "", ctx.Err()
	}

	launch.exited = func() { <-n.apiServerSlot }

	if n.network.options.realKubernetes {
		return n.network.realParts.startAPIServer(ctx, launch)
	}

	endpoint, err := launch.serveModel(ctx)
	if err != nil {
		launch.exited()

		return "", err
	}

	return endpoint, sleep(ctx, n.pause)
}

// listen takes the node's own address and port, or any port where that cannot be had.
func (l apiServerLaunch) listen() (net.Listener, error) {
	port := strconv.Itoa(l.config.provider.Cluster().LocalAPIServerPort())

	if listener, err := listenLoopback(net.JoinHostPort(l.node.Address(), port)); err == nil {
		return listener, nil
	}

	return listenLoopback(netip.AddrPortFrom(localhost, 0).String())
}

func (l apiServerLaunch) certificate() leaf {
	cluster := l.config.provider.Cluster()
	names := []string{cluster.Endpoint().Hostname(), l.node.Address(), localhost.String(), "localhost", "kubernetes"}

	return leaf{
		commonName: "kube-apiserver", organization: "kube-master", names: append(names, cluster.CertSANs()...),
		usages: serverUsage, lifetime: componentCertificateLifetime,
	}
}

func (l apiServerLaunch) serveModel(ctx context.Context) (string, error) {
	certificate, err := l.certificate().issueTLS(l.config.provider.Cluster().IssuingCA())
	if err != nil {
		return "", err
	}

	listener, err := l.listen()
	if err != nil {
		return "", err
	}

	server := &http.Server{
		Handler:           kubernetesAPI{l},
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}

	secured := tls.NewListener(listener, &tls.Config{
		MinVersion:   tls.VersionTLS12,
		Certificates: []tls.Certificate{certificate},
		ClientAuth:   tls.RequestClientCert,
	})

	context.AfterFunc(ctx, func() { _ = server.Close() })

	l.node.network.running.Go(func() {
		defer l.exited()

		_ = server.Serve(secured) // ends with Close
	})

	return listener.Addr().String(), nil
}
