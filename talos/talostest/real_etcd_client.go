package talostest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// memberTimeout is how long EtcdClient waits for one member. It outlasts an election.
const memberTimeout = 10 * time.Second

// EtcdClient reads and writes a real etcd through its JSON gateway, trying each member in turn.
type EtcdClient struct {
	// Endpoints are the members' client URLs.
	Endpoints []string
	// TLS holds the etcd CA and a client certificate.
	TLS *tls.Config
}

// EtcdClient returns a client of the members that the network's real etcd has now.
func (nw *Network) EtcdClient() (*EtcdClient, error) {
	client := &EtcdClient{}

	cfg := read(nw, func() (cfg *machineConfig) {
		if len(nw.clusters) != 1 {
			return nil
		}

		for _, member := range nw.clusters[0].members {
			client.Endpoints = append(client.Endpoints, clientURL(member.address))

			if member.node != nil && member.node.controlPlane() {
				cfg = member.node.active
			}
		}

		return cfg
	})

	if nw.realParts == nil || cfg == nil {
		return nil, errors.New("an etcd client needs the RealEtcd option and exactly one bootstrapped cluster")
	}

	var err error

	client.TLS, err = etcdClientTLS(cfg)

	return client, err
}

// Put returns nil once a member has acknowledged the write. An error means that none did.
func (c *EtcdClient) Put(ctx context.Context, key, value string) error {
	return c.post(ctx, "/v3/kv/put", map[string][]byte{"key": []byte(key), "value": []byte(value)}, nil)
}

// List returns the keys that start with prefix, and their values.
func (c *EtcdClient) List(ctx context.Context, prefix string) (map[string]string, error) {
	var reply struct{ KVs []struct{ Key, Value []byte } }

	err := c.post(ctx, "/v3/kv/range", map[string][]byte{"key": []byte(prefix), "range_end": []byte(prefix + "\xff")}, &reply)
	values := make(map[string]string, len(reply.KVs))

	for _, entry := range reply.KVs {
		values[string(entry.Key)] = string(entry.Value)
	}

	return values, err
}

func (c *EtcdClient) post(ctx context.Context, path string, body, into any) (failures error) {
	for _, endpoint := range c.Endpoints {
		memberCtx, cancel := context.WithTimeout(ctx, memberTimeout)
		err := jsonClient{endpoint, c.TLS}.do(memberCtx, http.MethodPost, path, body, into)

		cancel()

		if err == nil {
			return nil
		}

		failures = errors.Join(failures, fmt.Errorf("%s: %w", endpoint, err))
	}

	return errors.Join(errors.New("no etcd member answered"), failures)
}
