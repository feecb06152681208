package node

import (
	"context"
	"errors"
	"io"

	cosi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"gopkg.in/yaml.v3"
)

// resourceType names a type of Talos resource. Resources are read raw, and only the fields that are needed are
// decoded: machinery's typed reads fail on what a newer or older Talos sends.
type resourceType struct{ namespace, name string }

func (c *Client) rawResource(ctx context.Context, kind resourceType, id string) (*cosi.Spec, error) {
	return ask(ctx, c, callTimeout, func(ctx context.Context, talos *client.Client) (*cosi.Spec, error) {
		reply, err := cosi.NewStateClient(talos.Conn()).Get(ctx, &cosi.GetRequest{
			Namespace: kind.namespace, Type: kind.name, Id: id, Options: &cosi.GetOptions{},
		})

		return reply.GetResource().GetSpec(), err
	})
}

func getSpec[T any](ctx context.Context, c *Client, kind resourceType, id string) (T, error) {
	var spec T

	raw, err := c.rawResource(ctx, kind, id)
	if err != nil {
		return spec, err
	}

	if yaml.Unmarshal([]byte(raw.GetYamlSpec()), &spec) != nil {
		return spec, c.unreadable(kind)
	}

	return spec, nil
}

type identified[T any] struct {
	id, owner string
	spec      T
}

func listSpecs[T any](ctx context.Context, c *Client, kind resourceType) ([]identified[T], error) {
	return ask(ctx, c, callTimeout, func(ctx context.Context, talos *client.Client) ([]identified[T], error) {
		stream, err := cosi.NewStateClient(talos.Conn()).List(ctx, &cosi.ListRequest{
			Namespace: kind.namespace, Type: kind.name, Options: &cosi.ListOptions{},
		})
		if err != nil {
			return nil, err
		}

		var items []identified[T]

		for {
			reply, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				return items, nil
			}

			if err != nil {
				return nil, err
			}

			metadata := reply.GetResource().GetMetadata()

			item := identified[T]{id: metadata.GetId(), owner: metadata.GetOwner()}
			if yaml.Unmarshal([]byte(reply.GetResource().GetSpec().GetYamlSpec()), &item.spec) != nil {
				return nil, c.unreadable(kind)
			}

			items = append(items, item)
		}
	})
}

func (c *Client) unreadable(kind resourceType) error {
	return c.fail(Unsupported, "sent "+kind.name+" in a form that this provider cannot read", "upgrade the provider")
}
