package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"terraform-provider-talos/talos/talostest"
)

// controller acts on the running nodes, by their names on the command line and by their addresses.
type controller map[string]*talostest.Node

var actions = map[string]func(*talostest.Node){
	"power-off": (*talostest.Node).PowerOff,
	"power-on":  (*talostest.Node).PowerOn,
	"wipe":      (*talostest.Node).Wipe,
	"heal":      (*talostest.Node).Heal,
}

func listenForControl(hostPort string) (net.Listener, error) {
	address, err := netip.ParseAddrPort(hostPort)
	if err != nil || !address.Addr().IsLoopback() {
		return nil, fmt.Errorf("%q is not a loopback address and a port, such as 127.0.0.1:0", hostPort)
	}

	return net.Listen("tcp", address.String())
}

func (c controller) serve(ctx context.Context, listener net.Listener) {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /nodes/{node}/{action}", c.act)
	routes.HandleFunc("POST /nodes/{node}/inject/{fault}", c.inject)

	// A web page in a browser can reach loopback too.
	server := &http.Server{Handler: http.NewCrossOriginProtection().Handler(routes), ReadHeaderTimeout: time.Minute}

	context.AfterFunc(ctx, func() { _ = server.Close() })

	_ = server.Serve(listener) // ends with Close
}

func (c controller) act(w http.ResponseWriter, r *http.Request) {
	action := actions[r.PathValue("action")]
	if action == nil {
		http.Error(w, "no such action; use power-off, power-on, wipe, heal or inject/FAULT", http.StatusNotFound)

		return
	}

	c.onNode(w, r, action)
}

func (c controller) inject(w http.ResponseWriter, r *http.Request) {
	var names []string

	for _, fault := range talostest.Faults() {
		name := strings.ReplaceAll(string(fault), " ", "-")
		if name == r.PathValue("fault") {
			c.onNode(w, r, func(n *talostest.Node) { n.Inject(fault) })

			return
		}

		names = append(names, name)
	}

	http.Error(w, "no such fault; use one of "+strings.Join(names, ", "), http.StatusNotFound)
}

func (c controller) onNode(w http.ResponseWriter, r *http.Request, action func(*talostest.Node)) {
	node := c[r.PathValue("node")]
	if node == nil {
		http.Error(w, "no such node; name it as the command line does", http.StatusNotFound)

		return
	}

	action(node)
	w.WriteHeader(http.StatusNoContent)
}
