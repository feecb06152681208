package talostest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/cosi-project/runtime/pkg/state/impl/inmem"
	"github.com/cosi-project/runtime/pkg/state/impl/namespaced"
	"github.com/cosi-project/runtime/pkg/state/registry"
	"github.com/siderolabs/talos/pkg/machinery/role"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var errReadOnly = status.Error(codes.PermissionDenied, "write access is not allowed")

// definitions holds the meta namespace, which is the same on every node.
var definitions = sync.OnceValues(func() (state.State, error) {
	ctx, st := context.Background(), state.WrapCore(namespaced.NewState(inmem.Build))
	types, spaces := registry.NewResourceRegistry(st), registry.NewNamespaceRegistry(st)

	if err := types.RegisterDefault(ctx); err != nil {
		return nil, err
	}

	if err := types.Register(ctx, &meta.Namespace{}); err != nil && !state.IsConflictError(err) {
		return nil, err
	}

	for _, kind := range resourceKinds {
		if err := types.Register(ctx, kind.prototype); err != nil {
			return nil, err
		}
	}

	for _, namespace := range namespaces {
		if err := spaces.Register(ctx, namespace, ""); err != nil {
			return nil, err
		}
	}

	return st, nil
})

// resourceState is the COSI state of the node that has the call. A type is
// filled in from the model when it is asked for, so an idle node costs nothing.
type resourceState struct{}

func (resourceState) Get(ctx context.Context, pointer resource.Pointer, opts ...state.GetOption) (resource.Resource, error) {
	st, err := openState(ctx, pointer)
	if err != nil {
		return nil, err
	}

	return st.Get(ctx, pointer, opts...)
}

func (resourceState) List(ctx context.Context, kind resource.Kind, opts ...state.ListOption) (resource.List, error) {
	st, err := openState(ctx, kind)
	if err != nil {
		return resource.List{}, err
	}

	return st.List(ctx, kind, opts...)
}

func (resourceState) Watch(ctx context.Context, pointer resource.Pointer, events chan<- state.Event, opts ...state.WatchOption) error {
	st, err := followState(ctx, pointer)
	if err != nil {
		return err
	}

	return st.Watch(ctx, pointer, events, opts...)
}

func (resourceState) WatchKind(ctx context.Context, kind resource.Kind, events chan<- state.Event, opts ...state.WatchKindOption) error {
	st, err := followState(ctx, kind)
	if err != nil {
		return err
	}

	return st.WatchKind(ctx, kind, events, opts...)
}

func (resourceState) WatchKindAggregated(ctx context.Context, kind resource.Kind, events chan<- []state.Event, opts ...state.WatchKindOption) error {
	st, err := followState(ctx, kind)
	if err != nil {
		return err
	}

	return st.WatchKindAggregated(ctx, kind, events, opts...)
}

func (resourceState) Create(context.Context, resource.Resource, ...state.CreateOption) error {
	return errReadOnly
}

func (resourceState) Update(context.Context, resource.Resource, ...state.UpdateOption) error {
	return errReadOnly
}

func (resourceState) Destroy(context.Context, resource.Pointer, ...state.DestroyOption) error {
	return errReadOnly
}

// openState checks the caller's access to a kind, and returns a state in which it is current.
func openState(ctx context.Context, kind resource.Kind) (state.CoreState, error) {
	c := callOf(ctx)

	known, err := definitions()
	if err != nil {
		return nil, err
	}

	found, err := known.Get(ctx, resource.NewMetadata(meta.NamespaceName, meta.ResourceDefinitionType, strings.ToLower(kind.Type()), resource.VersionUndefined))
	definition, ok := found.(*meta.ResourceDefinition)

	switch {
	case err != nil || !ok || !c.release.since(kindOf(kind.Type()).since):
		return nil, status.Errorf(codes.PermissionDenied, "resource type %q is not supported", kind.Type())
	case definition.TypedSpec().Sensitivity == meta.Sensitive && !c.roles.Includes(role.Admin):
		return nil, errNotAuthorized
	case !slices.Contains(namespaces, kind.Namespace()):
		return nil, status.Errorf(codes.PermissionDenied, "namespace %q is not supported", kind.Namespace())
	case kind.Namespace() == meta.NamespaceName:
		return known, nil
	}

	var st state.CoreState

	err = c.inspect(func() error {
		err := c.node.refreshResources(ctx, kind)
		st = c.boot.resources

		return err
	})

	return st, err
}

// followState is openState that keeps the kind current until ctx ends.
func followState(ctx context.Context, kind resource.Kind) (state.CoreState, error) {
	st, err := openState(ctx, kind)
	if err != nil || kind.Namespace() == meta.NamespaceName {
		return st, err
	}

	c := callOf(ctx)

	go func() {
		_ = c.node.network.await(ctx, func() bool {
			return c.ifCurrent(func() error { return c.node.refreshResources(ctx, kind) }) != nil
		})
	}()

	return st, nil
}

func (n *Node) refreshResources(ctx context.Context, kind resource.Kind) error {
	if n.boot.resources == nil {
		n.boot.resources = namespaced.NewState(func(namespace resource.Namespace) state.CoreState {
			return inmem.NewStateWithOptions(inmem.WithHistoryInitialCapacity(16))(namespace)
		})
	}

	st := n.boot.resources

	stored, err := st.List(ctx, kind)
	if err != nil {
		return err
	}

	stale := make(map[resource.ID]resource.Resource, len(stored.Items))
	for _, item := range stored.Items {
		stale[item.Metadata().ID()] = item
	}

	var wanted []resource.Resource

	if build := kindOf(kind.Type()).build; build != nil {
		wanted = build(n)
	}

	for _, item := range wanted {
		if item.Metadata().Namespace() != kind.Namespace() {
			continue
		}

		if err = storeResource(ctx, st, stale[item.Metadata().ID()], item); err != nil {
			return fmt.Errorf("storing %s: %w", item.Metadata(), err)
		}

		delete(stale, item.Metadata().ID())
	}

	for _, item := range stale {
		if err = st.Destroy(ctx, item.Metadata(), state.WithDestroyOwner(item.Metadata().Owner())); err != nil {
			return err
		}
	}

	return nil
}

func storeResource(ctx context.Context, st state.CoreState, old, next resource.Resource) error {
	if old == nil {
		return st.Create(ctx, next, state.WithCreateOwner(next.Metadata().Owner()))
	}

	next.Metadata().SetVersion(old.Metadata().Version())

	if resource.Equal(old, next) {
		return nil
	}

	return st.Update(ctx, next, state.WithUpdateOwner(next.Metadata().Owner()))
}
