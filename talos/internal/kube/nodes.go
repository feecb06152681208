package kube

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Node is a Node object.
type Node struct {
	Name string
	// Addresses are its IP addresses and host names.
	Addresses []string
	// InternalIPs are those of its addresses that are on the machine itself.
	InternalIPs []string

	Labels map[string]string

	ControlPlane, Ready bool
	// Drained is set while it has the cordon that Drain set.
	Drained bool
	// Talos is not set for a Node of another system, such as a virtual kubelet.
	Talos bool
}

// Nodes lists the Node objects, asking once.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	list, err := fetch[struct {
		Items []struct {
			Metadata struct {
				Name                string
				Labels, Annotations map[string]string
			}
			Spec   struct{ Unschedulable bool }
			Status struct {
				Addresses  []struct{ Type, Address string }
				Conditions []struct{ Type, Status string }
				NodeInfo   struct{ OSImage string }
			}
		}
	}](ctx, c.request(http.MethodGet, "api/v1").Resource("nodes"))
	if err != nil {
		return nil, fmt.Errorf("listing the nodes at %s: %w", c.host, err)
	}

	nodes := make([]Node, len(list.Items))

	for i, item := range list.Items {
		nodes[i].Name, nodes[i].Talos = item.Metadata.Name, strings.HasPrefix(item.Status.NodeInfo.OSImage, "Talos")
		nodes[i].Labels, nodes[i].Drained = item.Metadata.Labels, item.Spec.Unschedulable && item.Metadata.Annotations[cordonMark] != ""
		_, nodes[i].ControlPlane = item.Metadata.Labels["node-role.kubernetes.io/control-plane"]

		for _, condition := range item.Status.Conditions {
			nodes[i].Ready = nodes[i].Ready || condition.Type == "Ready" && condition.Status == "True"
		}

		for _, entry := range item.Status.Addresses {
			nodes[i].Addresses = append(nodes[i].Addresses, entry.Address)

			if entry.Type == "InternalIP" {
				nodes[i].InternalIPs = append(nodes[i].InternalIPs, entry.Address)
			}
		}
	}

	return nodes, nil
}

// DeleteNodes deletes the Node objects that match, retrying until ctx ends.
func (c *Client) DeleteNodes(ctx context.Context, matches func(Node) bool) error {
	return persist(ctx, func() error {
		nodes, err := c.Nodes(ctx)
		if err != nil {
			return err
		}

		for _, node := range nodes {
			if !matches(node) {
				continue
			}

			err := c.request(http.MethodDelete, "api/v1").Resource("nodes").Name(node.Name).Do(ctx).Error()
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("deleting node %s: %w", node.Name, err)
			}
		}

		return nil
	})
}
