package rollout

import (
	"context"
	"regexp"
	"time"

	"github.com/blang/semver/v4"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/version"
)

const hintAPIServer = "read its log with talosctl logs --kubernetes, or take the change back"

// sharedPaths go into both the kubelet and the API server's pod, the latter partly by way of its secrets.
const sharedPaths = `cluster\.(controlPlane|network\.(serviceSubnets|dnsDomain)|externalCloudProvider\.enabled|ca|acceptedCAs|token)|` +
	`machine\.features\.kubePrism|KubeClusterConfig\.endpoint|KubeNetworkConfig\.(serviceSubnets|dnsDomain)|` +
	`KubeAPIServerCAConfig|KubePrismConfig|KubeNodeConfig\.skipNodeRegistration`

// kubeletPaths and apiServerPaths match the paths whose change can restart these.
var (
	kubeletPaths = regexp.MustCompile(`^(` + sharedPaths + `|machine\.(kubelet|features\.diskQuotaSupport)|` +
		`KubeletConfig|KubeCredentialProviderConfig|KubeNodeConfig\.(nodeIP|registerWithFQDN))\b`)
	apiServerPaths = regexp.MustCompile(`^(` + sharedPaths + `|machine\.kubelet\.skipNodeRegistration|` +
		`cluster\.(apiServer|clusterName|aggregatorCA|serviceAccount|\w+EncryptionSecret)|` +
		`Kube(APIServer|AdmissionControl|AggregatorCA|AuditPolicy|Authentication|Authorizer|Cluster|EtcdEncryption|ServiceAccount)Config)\b`)
)

// check is one look at a node, which gives a retryable error until what it waits for has happened.
type check func(context.Context, *node.Client) error

// watchRestarts gives the check that what a step restarts is back. Its clocks start now.
func (u *update) watchRestarts(s *step, before baseline, upgradesAPIServer bool) check {
	checks := []check{before.checkServedCAs}

	if upgradesAPIServer || before.APIServer && (s.restartsAPIServer() || u.moves()) {
		checks = append(checks, u.watchAPIServer(versionsOf(s.next).apiServer, before.pod))
	}

	if s.dropsKubeletCA() {
		checks = append(checks, s.checkRejoined)
	}

	if before.Kubelet && !s.reboots && s.touches(kubeletPaths) {
		checks = append(checks, u.watchKubelet(before.kubelet), before.check)
	}

	return func(ctx context.Context, c *node.Client) error {
		for _, one := range checks {
			if err := one(ctx, c); err != nil {
				return err
			}
		}

		return nil
	}
}

// watchKubelet wants a healthy one that is not the old one, unless none shows up: not every change restarts it.
func (j *job) watchKubelet(old node.Service) check {
	start := time.Now()

	return func(ctx context.Context, c *node.Client) error {
		kubelet, err := c.Service(ctx, "kubelet")

		switch {
		case err != nil:
			return err
		case !kubelet.Running() || !kubelet.Healthy:
			old.HealthSince = time.Time{}

			return node.Pending(c.Target(), "without its new kubelet, which is %s (%s)", kubelet, kubelet.LastEvent)
		case kubelet.HealthSince.Equal(old.HealthSince) && time.Since(start) < min(j.pace.Kubelet, j.timeout/4):
			return node.Pending(c.Target(), "running its old kubelet")
		default:
			return nil
		}
	}
}

// watchAPIServer wants a ready pod of the version that stays up. The old pod is in the status for a while,
// so the new one must also be another container, unless none shows up.
func (j *job) watchAPIServer(wanted semver.Version, old node.APIServerPod) check {
	start, staysUp := time.Now(), watchStayingUp(min(j.pace.Stable, j.timeout/8))

	return func(ctx context.Context, c *node.Client) error {
		pod, err := c.APIServerPod(ctx)
		if err != nil {
			return ignoring(err, node.Unsupported)
		}

		switch running := version.Parse(pod.Tag); {
		case moves(running, wanted):
			return node.Pending(c.Target(), "running API server %s, not %s", running, wanted).WithHint(hintAPIServer)
		case !pod.Ready || pod.ContainerID == "" || pod.ContainerID != old.ContainerID:
			return staysUp(c.Target(), pod)
		case time.Since(start) < min(j.pace.PodStatus, j.timeout/3):
			return node.Pending(c.Target(), "running its old API server")
		default:
			return nil
		}
	}
}

// watchStayingUp wants one container to be ready for a while. The pod has no probe, so one in a crash loop is
// ready at each start.
func watchStayingUp(while time.Duration) func(node.Target, node.APIServerPod) error {
	var (
		container string
		since     time.Time
	)

	return func(target node.Target, pod node.APIServerPod) error {
		if !pod.Ready {
			since = time.Time{}

			return node.Pending(target, "without a ready API server").WithHint(hintAPIServer)
		}

		if since.IsZero() || pod.ContainerID != container {
			container, since = pod.ContainerID, time.Now()
		}

		if time.Since(since) < while {
			return node.Pending(target, "without an API server that stays up").WithHint(hintAPIServer)
		}

		return nil
	}
}

func ignoring(err error, kinds ...node.Kind) error {
	if node.Is(err, kinds...) {
		return nil
	}

	return err
}
