package kube

import (
	"context"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// cordonMark tells our cordon from the user's, even to the run after one that was killed.
	// Talos's own mark will not do: a running node lifts such a cordon at once.
	cordonMark = "terraform-provider-talos/cordoned"
	ownManager = "terraform-provider-talos"

	cordonPatch   = `{"metadata":{"annotations":{"` + cordonMark + `":"true"}},"spec":{"unschedulable":true}}`
	uncordonPatch = `{"metadata":{"annotations":{"` + cordonMark + `":null}},"spec":{"unschedulable":null}}`
	unmarkPatch   = `{"metadata":{"annotations":{"` + cordonMark + `":null}}}`
)

type nodeObject struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Unschedulable bool `json:"unschedulable"`
	} `json:"spec"`
}

// Uncordon lifts the cordon that Drain set, retrying until ctx ends.
// It leaves anyone else's cordon, and a node that Kubernetes does not know.
func (c *Client) Uncordon(ctx context.Context, nodeName string) error {
	err := c.patchNode(ctx, nodeName, func(node nodeObject) string {
		switch {
		case node.Metadata.Annotations[cordonMark] == "":
			return ""
		case setByOthers(node.Metadata.ManagedFields, []string{ownManager}, "spec", "unschedulable"):
			// Someone lifted ours by hand, which leaves the mark, and has cordoned the node since.
			return unmarkPatch
		default:
			return uncordonPatch
		}
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("uncordoning %s: %w", nodeName, err)
	}

	return nil
}

func (c *Client) cordon(ctx context.Context, nodeName string) error {
	return c.patchNode(ctx, nodeName, func(node nodeObject) string {
		if node.Spec.Unschedulable {
			return ""
		}

		return cordonPatch
	})
}

// patchNode sends the merge patch, if any, that choose picks for the node as it is now.
func (c *Client) patchNode(ctx context.Context, nodeName string, choose func(nodeObject) string) error {
	return persist(ctx, func() error {
		node, err := fetch[nodeObject](ctx, c.request(http.MethodGet, "api/v1").Resource("nodes").Name(nodeName))
		if err != nil {
			return err
		}

		patch := choose(node)
		if patch == "" {
			return nil
		}

		return c.request(http.MethodPatch, "api/v1").Resource("nodes").Name(nodeName).
			SetHeader("Content-Type", string(types.MergePatchType)).
			Param("fieldManager", ownManager).
			Body([]byte(patch)).Do(ctx).Error()
	})
}
