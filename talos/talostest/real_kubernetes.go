package talostest

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
)

const kubeletPollInterval = 500 * time.Millisecond

func (p *realParts) startAPIServer(ctx context.Context, launch apiServerLaunch) (string, error) {
	server, endpoint, err := p.spawnAPIServer(ctx, launch)
	if err != nil {
		launch.exited()

		return "", err
	}

	p.network.running.Go(func() {
		<-server.exited
		launch.exited()
	})

	client, err := newAdminClient(endpoint, launch.config)
	if err != nil {
		return "", err
	}

	if err = server.awaitReady(func() error { return client.do(ctx, http.MethodGet, "/readyz", nil, nil) }); err != nil {
		return "", err
	}

	p.network.running.Go(func() {
		for sleep(ctx, kubeletPollInterval) == nil {
			p.tendPods(ctx, client)
		}
	})

	return endpoint, nil
}

func (p *realParts) spawnAPIServer(ctx context.Context, launch apiServerLaunch) (*process, string, error) {
	cluster := launch.config.provider.Cluster()
	if cluster.ServiceAccount() == nil {
		return nil, "", errors.New("the config has no service account key")
	}

	pair, certificateErr := launch.certificate().issue(cluster.IssuingCA())
	etcdFiles, etcdErr := p.etcdClientFiles(launch.config)
	encryption, encryptionErr := json.Marshal(encryptionConfig(launch.config))

	if err := errors.Join(certificateErr, etcdErr, encryptionErr); err != nil {
		return nil, "", err
	}

	file, err := p.writeFiles(map[string][]byte{
		"ca": launch.config.clusterTrust(), "crt": pair.crt, "key": pair.key, "sa": cluster.ServiceAccount().Key, "encryption": encryption,
	})
	if err != nil {
		return nil, "", err
	}

	listener, err := launch.listen()
	if err != nil {
		return nil, "", err
	}

	endpoint := listener.Addr().String()

	host, port, err := net.SplitHostPort(endpoint)
	if err = errors.Join(err, listener.Close()); err != nil {
		return nil, "", err
	}

	server, err := p.spawn(ctx, file("log"), "kube-apiserver",
		"--bind-address="+host, "--advertise-address="+host, "--secure-port="+port,
		"--tls-cert-file="+file("crt"), "--tls-private-key-file="+file("key"), "--client-ca-file="+file("ca"),
		"--etcd-servers="+clientURL(launch.etcdAddress),
		"--etcd-cafile="+etcdFiles[0], "--etcd-certfile="+etcdFiles[1], "--etcd-keyfile="+etcdFiles[2],
		"--service-account-key-file="+file("sa"), "--service-account-signing-key-file="+file("sa"),
		"--service-account-issuer="+cluster.Endpoint().String(), "--encryption-provider-config="+file("encryption"),
		"--service-cluster-ip-range="+strings.Join(cluster.Network().ServiceCIDRs(), ","),
		"--anonymous-auth=false", "--authorization-mode=Node,RBAC", "--allow-privileged", "--profiling=false",
		// Endpoints may not be on loopback, and no controller manager runs to create service accounts.
		"--endpoint-reconciler-type=none", "--disable-admission-plugins=ServiceAccount",
	)

	return server, endpoint, err
}

// encryptionConfig has Talos's order and key names, on which reading old Secrets depends.
func encryptionConfig(cfg *machineConfig) object {
	var providers []object

	add := func(provider, name, secret string) {
		if secret != "" {
			providers = append(providers, object{provider: object{"keys": []object{{"name": name, "secret": secret}}}})
		}
	}

	add("secretbox", "key2", cfg.provider.Cluster().SecretboxEncryptionSecret())
	add("aescbc", "key1", cfg.provider.Cluster().AESCBCEncryptionSecret())

	return object{
		"apiVersion": "apiserver.config.k8s.io/v1",
		"kind":       "EncryptionConfiguration",
		"resources":  []object{{"resources": []string{"secrets"}, "providers": append(providers, object{"identity": object{}})}},
	}
}

// tendPods does for the nodes that are up what their kubelets would: it starts pods, and ends those being deleted.
// What fails is tried again on the next round.
func (p *realParts) tendPods(ctx context.Context, client jsonClient) {
	var pods struct{ Items []object }

	if client.do(ctx, http.MethodGet, "/api/v1/pods", nil, &pods) != nil {
		return
	}

	for _, pod := range pods.Items {
		hosted := read(p.network, func() bool {
			return slices.ContainsFunc(p.network.nodes, func(n *Node) bool {
				return n.boot != nil && n.boot.servicesUp && n.hostname() == stringAt(pod, "spec", "nodeName")
			})
		})
		key := path.Join("/api/v1/namespaces", stringAt(pod, "metadata", "namespace"), "pods", stringAt(pod, "metadata", "name"))

		switch {
		case !hosted:
		case stringAt(pod, "metadata", "deletionTimestamp") != "":
			_ = client.do(ctx, http.MethodDelete, key+"?gracePeriodSeconds=0", nil, nil)
		case stringAt(pod, "status", "phase") == "Pending":
			_ = client.do(ctx, http.MethodPatch, key+"/status", runningPod, nil)
		}
	}
}

// mirror copies to a real API server what nodes have put into the model: their Node objects and their manifests.
func (c *etcdCluster) mirror(via *Node) {
	if c.mirroring || c.mirrored == c.objects.revision {
		return
	}

	nw, endpoint, cfg := via.network, via.boot.pods.endpoint, via.active
	revision, changed := c.objects.revision, c.objects.changedSince(c.mirrored)
	c.mirroring = true

	nw.step(nw.ctx, func() error {
		client, err := newAdminClient(endpoint, cfg)
		if err == nil {
			err = pushObjects(nw.ctx, client, changed, nw.options.logf)
		}

		if err != nil {
			return errors.Join(err, sleep(nw.ctx, kubeletPollInterval))
		}

		return nil
	}, func(err error) {
		c.mirroring = false
		if err == nil {
			c.mirrored = revision
		}
	})
}

func pushObjects(ctx context.Context, client jsonClient, objects map[string]object, logf func(string, ...any)) error {
	// Sorted by path, a namespace comes before what is in it.
	for _, key := range slices.Sorted(maps.Keys(objects)) {
		item := objects[key]

		err := client.do(ctx, http.MethodPost, path.Dir(key), item, nil)
		if hasStatus(err, http.StatusConflict) {
			err = nil

			if item["kind"] == "Node" {
				err = client.do(ctx, http.MethodPatch, key+"/status", object{"status": item["status"]}, nil)
			} else if key == rootCAPath {
				err = client.do(ctx, http.MethodPatch, key, item, nil)
			}
		}

		if refusal, ok := errors.AsType[StatusError](err); ok && refusal.Code < http.StatusTooManyRequests {
			logf("talostest: kube-apiserver refused %s: %v", key, err)
		} else if err != nil {
			return err
		}
	}

	return nil
}
