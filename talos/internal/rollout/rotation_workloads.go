package rollout

import (
	"context"
	"slices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
)

// Pods are given the issuing Kubernetes CA alone, and most read it only when they start. They lose the API when the
// issuer changes.

// noteIssuer comes before the step is sent.
func (u *update) noteIssuer(s *step) {
	if !u.controlPlane() || s.active.SameKubernetesIssuer(s.next) {
		return
	}

	if s.staged() {
		u.warnf("its new Kubernetes CA is only staged; after the reboots, restart CoreDNS, kube-proxy and the CNI too")
	} else {
		u.issuerChanged = true
	}
}

// restartEntry is the control plane through which Talos's own workloads are to be restarted, or nil.
func restartEntry(request Request, updates []*update) *observe.Machine {
	if i := slices.IndexFunc(updates, func(u *update) bool { return u.issuerChanged }); i >= 0 {
		return &updates[i].Machine
	}

	return request.RestartWorkloads
}

// restartWorkloads leaves it to a control plane that has yet to change, as the last one will find none.
func (c *Coordinator) restartWorkloads(ctx context.Context, entry *observe.Machine, request Request) error {
	if entry == nil {
		return nil
	}

	j, err := c.newJob(*entry, request.Timeout)
	if err != nil {
		return err
	}

	defer j.close()

	return j.pollUnlessStopped(ctx, func(ctx context.Context) error {
		issuer, err := j.commonIssuer(ctx)
		if issuer == "" {
			return err
		}

		manifests, err := j.client.Manifests(ctx)
		if err != nil {
			return err
		}

		api, err := j.dialKubernetes(ctx)
		if err != nil {
			return err
		}

		defer api.Close()

		if err := api.RestartForCA(ctx, manifests.Talos, issuer); err != nil {
			return node.Pending(j.Target, "unable to restart Talos's own pods, such as CoreDNS, for the new Kubernetes CA (%v)", err).
				WithHint(observe.HintReachKubernetes + ", check the controller managers, and apply again")
		}

		j.logf(ctx, "Kubernetes is restarting Talos's own pods")

		return nil
	})
}

// commonIssuer gives the Kubernetes CA that the node is to issue from, once every etcd member that answers does.
// It gives none before bootstrap.
func (j *job) commonIssuer(ctx context.Context) (string, error) {
	wanted, err := observe.NextConfig(ctx, j.client)
	if err != nil {
		return "", err
	}

	members, err := j.cluster.Members(ctx, j.Machine)
	if len(members) == 0 || slices.ContainsFunc(configsOf(members), func(config *machineconfig.Config) bool { return !config.SameKubernetesIssuer(wanted) }) {
		return "", err
	}

	return wanted.KubernetesIssuer(), nil
}
