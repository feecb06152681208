package talostest

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/role"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

var (
	errConnectionLost = status.Error(codes.Unavailable, "error reading from server: EOF")
	// errDropReply is how a handler asks for its connection to be broken.
	errDropReply = errors.New("drop the reply")
)

// call is a request that has reached the node it was meant for.
type call struct {
	node    *Node
	boot    *boot
	release release
	roles   role.Set
}

type callKey struct{}

func callOf(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)

	return c
}

// update makes a change under the lock, unless the boot that took the call has ended.
func (c *call) update(change func() error) (err error) {
	c.node.network.update(func() { err = c.ifCurrent(change) })

	return err
}

// inspect is update for handlers that change nothing.
func (c *call) inspect(look func() error) error {
	return read(c.node.network, func() error { return c.ifCurrent(look) })
}

func (c *call) ifCurrent(action func() error) error {
	if c.node.boot != c.boot {
		return errConnectionLost
	}

	return action()
}

func (s *session) routeUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	r, err := s.admit(ctx, info.FullMethod)
	if err != nil {
		return nil, err
	}

	deliver := func(target string) (reply proto.Message, err error) {
		err = s.deliver(ctx, target, info.FullMethod, request, func(ctx context.Context) error {
			untyped, err := handler(ctx, request)
			reply, _ = untyped.(proto.Message)

			return err
		})

		return reply, err
	}

	if r.many {
		return gather(r.targets, deliver), nil
	}

	return deliver(strings.Join(r.targets, ""))
}

func (s *session) routeStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	r, err := s.admit(stream.Context(), info.FullMethod)
	if err != nil {
		return err
	}

	deliver := func(target string, stream grpc.ServerStream) error {
		return s.deliver(stream.Context(), target, info.FullMethod, nil, func(ctx context.Context) error {
			return handler(service, streamWithContext{ServerStream: stream, ctx: ctx})
		})
	}

	if r.many {
		return fanOutStream(r.targets, stream, info, deliver)
	}

	return deliver(strings.Join(r.targets, ""), stream)
}

type streamWithContext struct {
	grpc.ServerStream

	ctx context.Context
}

func (s streamWithContext) Context() context.Context { return s.ctx }

// admit takes a call at the node that was dialled.
func (s *session) admit(ctx context.Context, fullMethod string) (route, error) {
	if err := s.swallowIfSilent(ctx); err != nil {
		return route{}, err
	}

	return s.route(ctx, fullMethod)
}

// swallowIfSilent holds a call for as long as the node answers nothing, and then loses it.
func (s *session) swallowIfSilent(ctx context.Context) error {
	if s.ctx.Err() != nil {
		return errConnectionLost
	}

	if n := s.node; read(n.network, n.silent) {
		ctx, cancel := s.bound(ctx)
		defer cancel()

		_ = n.network.await(ctx, func() bool { return !n.silent() })

		return errConnectionLost
	}

	return nil
}

// bound returns a context that also ends with the session.
func (s *session) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.ctx, cancel)

	return ctx, func() {
		stop()
		cancel()
	}
}

// deliver runs handle on the target, which is this session's node when empty.
func (s *session) deliver(ctx context.Context, target, fullMethod string, request any, handle func(context.Context) error) error {
	ctx, cancel := s.bound(ctx)
	defer cancel()

	destination := s

	if target != "" {
		var err error

		destination, err = s.forward(target)
		if err != nil {
			return err
		}

		if err = destination.swallowIfSilent(ctx); err != nil {
			return err
		}
	}

	err := destination.serve(ctx, s.callerRoles(ctx), fullMethod, request, handle)

	switch {
	case errors.Is(err, errDropReply):
		if client, ok := peer.FromContext(ctx); ok && destination == s {
			s.connections.drop(client.Addr)
		}

		return errConnectionLost
	case errors.Is(err, context.Canceled) && (s.ctx.Err() != nil || destination.ctx.Err() != nil):
		return errConnectionLost
	default:
		return err
	}
}

func (s *session) serve(ctx context.Context, roles role.Set, fullMethod string, request any, handle func(context.Context) error) error {
	ctx, cancel := s.bound(ctx)
	defer cancel()

	n, names := s.node, callNames(fullMethod, request)
	c := &call{node: n, boot: s.boot, roles: roles}

	hook := read(n.network, func() func(string) {
		c.release = n.release
		n.calls[""]++

		for _, name := range names {
			n.calls[name]++
		}

		return n.onCall
	})

	if hook != nil {
		hook(names[0])

		if err := s.swallowIfSilent(ctx); err != nil {
			return err
		}
	}

	if err := c.authorize(fullMethod, s.maintenance); err != nil {
		return err
	}

	if err := handle(context.WithValue(ctx, callKey{}, c)); err != nil {
		return err
	}

	// COSI ends a watch without an error when its context does.
	if names[0] == "Watch" {
		return ctx.Err()
	}

	return nil
}

// splitMethod turns "/machine.MachineService/Read" into "MachineService" and "Read".
func splitMethod(fullMethod string) (service, method string) {
	service, method, _ = strings.Cut(fullMethod[strings.LastIndex(fullMethod, ".")+1:], "/")

	return service, method
}

// callNames are the names under which Calls counts a call, the main one first.
func callNames(fullMethod string, request any) []string {
	service, method := splitMethod(fullMethod)
	names := []string{method, service + "/" + method}

	switch request := request.(type) {
	case *machine.ApplyConfigurationRequest:
		if request.GetDryRun() {
			return []string{method + "/dry-run"}
		}

		names = append(names, method+"/"+flagValue(request.GetMode()))
	case *machine.RebootRequest:
		if request.GetMode() == machine.RebootRequest_POWERCYCLE {
			names = append(names, powerCycle)
		}
	case *machine.UpgradeRequest:
		if request.GetRebootMode() == machine.UpgradeRequest_POWERCYCLE {
			names = append(names, powerCycle)
		}
	}

	return names
}

const powerCycle = "powercycle"

// countedNames gives every name that callNames can give, and "".
var countedNames = sync.OnceValue(func() map[string]bool {
	server := grpc.NewServer()
	defer server.Stop()

	registerServices(server)

	names := []string{"", powerCycle}

	for service, info := range server.GetServiceInfo() {
		for _, method := range info.Methods {
			names = append(names, callNames("/"+service+"/"+method.Name, nil)...)
		}
	}

	const apply = machine.MachineService_ApplyConfiguration_FullMethodName

	names = append(names, callNames(apply, &machine.ApplyConfigurationRequest{DryRun: true})...)
	for mode := range machine.ApplyConfigurationRequest_Mode_name {
		names = append(names, callNames(apply, &machine.ApplyConfigurationRequest{Mode: machine.ApplyConfigurationRequest_Mode(mode)})...)
	}

	counted := map[string]bool{}
	for _, name := range names {
		counted[name] = true
	}

	return counted
})
