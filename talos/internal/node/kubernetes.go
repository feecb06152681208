package node

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	clusterapi "github.com/siderolabs/talos/pkg/machinery/api/cluster"
	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"terraform-provider-talos/talos/internal/retry"
)

var staticPodStatuses = resourceType{"k8s", "StaticPodStatuses.kubernetes.talos.dev"}

// Pod is a static pod, as its kubelet last reported it. It is zero if there is none.
type Pod struct {
	Exists, Ready bool
	Tag           string // of its image; "" if the runtime names that by digest alone
	ContainerID   string
}

// Pods are those of a control plane.
type Pods struct{ APIServer, ControllerManager, Scheduler Pod }

// Pods reads the state of the node's control plane, without dialling Kubernetes.
func (c *Client) Pods(ctx context.Context) (pods Pods, err error) {
	statuses, err := listSpecs[struct {
		Conditions        []struct{ Type, Status string }
		ContainerStatuses []struct {
			Image       string
			ContainerID string `yaml:"containerID"`
		} `yaml:"containerStatuses"`
	}](ctx, c, staticPodStatuses)

	for _, status := range statuses {
		pod := Pod{Exists: true}
		if containers := status.spec.ContainerStatuses; len(containers) > 0 {
			pod.Tag, pod.ContainerID = tagOf(containers[0].Image), containers[0].ContainerID
		}

		for _, condition := range status.spec.Conditions {
			pod.Ready = pod.Ready || condition.Type == "Ready" && condition.Status == "True"
		}

		switch {
		case strings.HasPrefix(status.id, "kube-system/kube-apiserver"):
			pods.APIServer = pod
		case strings.HasPrefix(status.id, "kube-system/kube-controller-manager"):
			pods.ControllerManager = pod
		case strings.HasPrefix(status.id, "kube-system/kube-scheduler"):
			pods.Scheduler = pod
		}
	}

	return pods, err
}

func tagOf(image string) string {
	image, _, _ = strings.Cut(image, "@")

	name, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	if name == "sha256" {
		return ""
	}

	return tag
}

// PullKubernetesImage has the node fetch the image of a static pod, or of the kubelet, which Talos keeps apart.
// Talos before 1.5 cannot, and that is no error.
func (c *Client) PullKubernetesImage(ctx context.Context, image string, kubelet bool) error {
	defer c.announce(ctx, "pulling "+image)()

	namespace := common.ContainerdNamespace_NS_CRI
	if kubelet {
		namespace = common.ContainerdNamespace_NS_SYSTEM
	}

	err := c.Call(ctx, 0, func(ctx context.Context, talos *client.Client) error {
		err := talos.ImagePull(ctx, namespace, image) //nolint:staticcheck // Every Talos from 1.5 has it, and upgrade-k8s uses it.

		switch {
		case client.StatusCode(err) == codes.Unimplemented:
			return nil
		case isRefusal(err):
			return Errorf(c.target, "cannot pull %s (%s)", image, reasonOf(err)).
				WithHint("check kubernetes_version, and the node's access to the registry")
		default:
			return err
		}
	})
	if Is(err, Unreachable) && retry.Ended(ctx) != nil {
		return Pending(c.target, "pulling %s", image).WithHint("check that it can reach the registry")
	}

	return err
}

// CheckHealth has a control plane run the checks of talosctl health once, on the nodes with these IP addresses, or
// with none on those it knows. It passes each line of progress to seen, whose error ends the run, and gives nil once
// all have passed.
func (c *Client) CheckHealth(ctx context.Context, controlPlanes, workers []string, seen func(line string) error) error {
	// The node needs a limit of its own. One that it reaches is a retryable error.
	const limit = 10 * time.Minute

	return c.Call(ctx, limit+callTimeout, func(ctx context.Context, talos *client.Client) error {
		stream, err := talos.ClusterHealthCheck(ctx, limit, &clusterapi.ClusterInfo{ControlPlaneNodes: controlPlanes, WorkerNodes: workers})
		if err != nil {
			return err
		}

		for {
			progress, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				return nil
			}

			if err != nil {
				return err
			}

			// The checks run with the caller's roles, and the node retries a refusal like any other failure.
			line := strings.Join(strings.Fields(progress.GetMessage()), " ")
			if strings.Contains(line, "not authorized") && !c.claimsAdmin() {
				return status.Error(codes.PermissionDenied, "not authorized")
			}

			if err := seen(line); err != nil {
				return err
			}
		}
	})
}

func (c *Client) claimsAdmin() bool {
	return c.credentials.pair != nil && slices.Contains(c.credentials.pair.Leaf.Subject.Organization, "os:admin")
}
