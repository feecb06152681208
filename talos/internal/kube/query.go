package kube

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
)

// Selector is a label selector. The zero value matches everything.
type Selector struct{ requirements labels.Requirements }

// ParseSelector reads one as kubectl does.
func ParseSelector(text string) (Selector, error) {
	requirements, err := labels.ParseToRequirements(text)
	if err != nil {
		return Selector{}, fmt.Errorf(`is not a label selector (%w); write it like "role=storage" or "zone in (a, b)"`, err)
	}
	return Selector{requirements}, nil
}

// Matches reports whether the labels meet it.
func (s Selector) Matches(set map[string]string) bool {
	return labels.NewSelector().Add(s.requirements...).Matches(labels.Set(set))
}

func (s Selector) String() string { return labels.NewSelector().Add(s.requirements...).String() }

// Query names the objects of one kind. A Namespace or a Name that is left out stands for all.
type Query struct {
	APIVersion, Kind, Namespace, Name string
	Labels                            Selector
}

func (q Query) String() string {
	text := strings.TrimSpace(q.Kind + " " + q.Name)
	if selector := q.Labels.String(); selector != "" {
		text += " with " + selector
	}
	if q.Namespace != "" {
		text += " in namespace " + q.Namespace
	}
	return text
}

// Find lists the objects, asking once.
func (c *Client) Find(ctx context.Context, q Query) ([]unstructured.Unstructured, error) {
	resources, err := c.resourcesOf(ctx, q.APIVersion)
	if err != nil {
		return nil, fmt.Errorf("the Kubernetes API at %s cannot be asked: %w", c.host, err)
	}

	i := indexOfKind(resources, q.Kind)
	if i < 0 {
		return nil, fmt.Errorf("the cluster has no kind %s in %s", q.Kind, q.APIVersion)
	}

	request := c.request(http.MethodGet, groupPath(q.APIVersion)).Resource(resources[i].Name).
		NamespaceIfScoped(q.Namespace, resources[i].Namespaced && q.Namespace != "").Param("labelSelector", q.Labels.String())
	if q.Name != "" {
		request.Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", q.Name).String())
	}

	list, err := fetch[unstructured.UnstructuredList](ctx, request)
	if err != nil {
		return nil, fmt.Errorf("listing %s at %s: %w", q, c.host, err)
	}
	return list.Items, nil
}

// resourcesOf gives none for an API version that is not served.
func (c *Client) resourcesOf(ctx context.Context, apiVersion string) ([]metav1.APIResource, error) {
	list, err := fetch[metav1.APIResourceList](ctx, c.request(http.MethodGet, groupPath(apiVersion)))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return list.APIResources, err
}

// indexOfKind passes over subresources, which name their parent's kind.
func indexOfKind(resources []metav1.APIResource, kind string) int {
	return slices.IndexFunc(resources, func(r metav1.APIResource) bool { return r.Kind == kind && !strings.Contains(r.Name, "/") })
}
