package rollout

import (
	"context"
	"regexp"
	"slices"

	"github.com/blang/semver/v4"
	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/safety"
	"terraform-provider-talos/talos/internal/version"
)

// registryPaths matches the paths that say how a node gets its images.
var registryPaths = regexp.MustCompile(`^(machine\.(registries|env|files)\b|Registry|Environment|TrustedRoots|ImageVerification)`)

func versionsOf(config *machineconfig.Config) safety.Versions {
	return safety.ParseVersions(config.KubernetesVersions())
}

// dialKubernetes gives an admin's client for the job's cluster. The caller closes it.
func (j *job) dialKubernetes(ctx context.Context) (api *kube.Client, err error) {
	err = node.Poll(ctx, func(ctx context.Context) error {
		api, err = j.cluster.DialKubernetes(ctx, j.cluster.FindControlPlane(ctx, j.Machine))
		return err
	})
	return api, err
}

// holdsKubelet reports whether a control plane that runs active is to get its new kubelet after the rest.
func (u *update) holdsKubelet(active *machineconfig.Config) bool {
	return u.request.Whole && u.controlPlane() && u.change.Mode != ModeStaged && safety.Rises(versionsOf(active).Kubelet, versionsOf(u.wanted).Kubelet)
}

// checkVersions refuses a change of Kubernetes version that the node's Talos or the running cluster cannot take.
func (u *update) checkVersions(ctx context.Context, active, next *machineconfig.Config) error {
	from, to := versionsOf(active), versionsOf(next)

	for _, change := range [][2]semver.Version{{from.APIServer, to.APIServer}, {from.Kubelet, to.Kubelet}} {
		if !safety.Moves(change[0], change[1]) {
			continue
		}

		talos, err := u.finalVersion(ctx)
		if err != nil {
			return err
		}
		if problem := preflight.Unsupported(talos, change[1]); problem != nil {
			return invalid{node.Errorf(u.Target, "%v", problem).WithHint("set kubernetes_version to one that it supports, or upgrade Talos in the same apply: " +
				"set image, or add depends_on = [the node's talos_upgrade] to this resource")}
		}
	}
	if from.SameMinors(to) || !safety.Moves(from.APIServer, to.APIServer) && !safety.Moves(from.Kubelet, to.Kubelet) {
		return nil
	}

	// If the cluster cannot be asked, the node's own config still shows a jump or a downgrade.
	servers, err := u.cluster.APIServers(ctx, u.Machine)
	if err == nil && len(servers) == 0 {
		return nil
	}

	running := xslices.Map(servers, func(server observe.APIServer) semver.Version { return server.Running })
	return errorOf(u.Target, safety.MaySkew(from, to, xslices.Filter(running, version.Known)))
}

// pullImages finds a missing image while the old one still runs, and shortens the restart.
func (u *update) pullImages(ctx context.Context, active *machineconfig.Config) error {
	images := active.UpgradedImages(u.wanted)
	// The node would pull with its old mirrors, credentials or proxy.
	if len(images) == 0 || slices.ContainsFunc(active.ChangedPaths(u.wanted), registryPaths.MatchString) {
		return nil
	}

	for _, image := range images {
		if slices.Contains(u.pulled, image) {
			continue
		}
		if err := u.poll(ctx, func(ctx context.Context) error {
			return u.client.PullKubernetesImage(ctx, image.Image, image.Component == machineconfig.Kubelet)
		}); err != nil {
			return err
		}
		u.pulled = append(u.pulled, image)
	}
	return nil
}

// checkAPIServerUpgrade gives a retryable error while another API server is on its way to the step's version. After an
// interrupted upgrade, its old pod can still be ready.
func (u *update) checkAPIServerUpgrade(ctx context.Context, s *step) error {
	wanted := versionsOf(s.next).APIServer
	if s.staged() || !u.controlPlane() || !safety.Moves(versionsOf(s.active).APIServer, wanted) {
		return nil
	}
	// One that is down already takes nothing away.
	if pods, err := u.client.Pods(ctx); !pods.APIServer.Ready {
		return node.Ignore(err, node.Unsupported)
	}

	servers, err := u.cluster.APIServers(ctx, u.Machine)
	for _, server := range servers {
		if server.Configured.EQ(wanted) && safety.Moves(server.Running, wanted) {
			return node.Pending(u.Target, "held back until the other API servers are up: %s", server.Trouble())
		}
	}
	return err
}

// awaitAPIServers holds a kubelet's upgrade back until every API server is there. It waits for work that is running
// or queued, but never for a resource that has yet to start.
func (u *update) awaitAPIServers(ctx context.Context, s *step) error {
	kubelet := versionsOf(s.next).Kubelet
	// On its own, a control plane takes its kubelet along with its API server.
	if s.staged() || !safety.Rises(versionsOf(s.active).Kubelet, kubelet) || u.controlPlane() && !u.request.Whole {
		return nil
	}

	for last := u.request.Whole; ; {
		var behind *observe.APIServer

		yields := false
		if err := u.pollUnlessStopped(ctx, func(ctx context.Context) (err error) {
			behind, err = u.findLagging(ctx, kubelet)
			if busy, _ := u.cluster.busy(changingControlPlane); busy && !u.request.Whole && node.IsRetryable(err) {
				yields = true
				return nil
			}
			return err
		}); err != nil {
			return refusal{err}
		}

		switch {
		case behind == nil && !yields:
			return nil
		case last && !yields:
			hint := "upgrade the control planes first: add depends_on = [the control planes' talos_apply_config] to this resource"
			if u.request.Whole {
				hint = "upgrade the control planes too, in a mode that does not stage it"
			}
			return refusal{node.Errorf(u.Target, "its kubelet (%s) would get ahead of the API server of %s (%s)", kubelet, behind, behind.Configured).WithHint(hint)}
		}

		// The roster cannot say who will come: an apply plans each resource only when it starts it.
		waited, err := u.queueBehind(ctx, u.pace.Siblings, changingControlPlane)
		if err != nil {
			return err
		}
		last = !waited
	}
}

// findLagging gives an API server that is configured for less than the version, or a retryable error while one is on its way.
func (u *update) findLagging(ctx context.Context, kubelet semver.Version) (*observe.APIServer, error) {
	servers, err := u.cluster.APIServers(ctx, u.Machine)
	for _, server := range servers {
		switch {
		case safety.Rises(server.Configured, kubelet):
			return &server, nil
		case server.Err != nil || version.Known(server.Configured) && server.Running.LT(kubelet):
			err = node.Pending(u.Target, "waiting for the API servers before its kubelet goes to %s: %s", kubelet, server.Trouble())
		}
	}
	return nil, err
}

// noteUpgrade remembers a new Kubernetes version for finishManifests.
func (u *update) noteUpgrade(s *step) {
	switch from, to := versionsOf(s.active), versionsOf(s.next); {
	case s.staged() && safety.Moves(from.APIServer, to.APIServer):
		u.kubernetes = versionStaged
	case !s.staged() && (safety.Moves(from.APIServer, to.APIServer) || u.request.Whole && safety.Moves(from.Kubelet, to.Kubelet)):
		u.kubernetes = versionChanged
	}
}
