package talostest

import (
	"context"

	"github.com/siderolabs/talos/pkg/machinery/role"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

var errNotAuthorized = status.Error(codes.PermissionDenied, "not authorized")

// callerRoles reads the roles from the client's certificate.
func (s *session) callerRoles(ctx context.Context) role.Set {
	if s.maintenance || read(s.node.network, func() bool { return s.boot.readerOnly }) {
		return role.MakeSet(role.Reader)
	}

	if !read(s.node.network, s.node.enforcesRoles) {
		return role.All
	}

	client, ok := peer.FromContext(ctx)
	if !ok {
		return role.Zero
	}

	info, ok := client.AuthInfo.(credentials.TLSInfo)
	if !ok || len(info.State.PeerCertificates) == 0 {
		return role.Zero
	}

	roles, _ := role.Parse(info.State.PeerCertificates[0].Subject.Organization)

	return roles
}

func (n *Node) enforcesRoles() bool {
	if n.release.since(12) || !n.configured() {
		return true
	}

	features := n.active.provider.RawV1Alpha1().MachineConfig.MachineFeatures

	return features != nil && features.RBAC != nil && *features.RBAC
}

// checksKeyUsage reports whether a client certificate must be for client authentication alone.
func (n *Node) checksKeyUsage() bool {
	features := n.active.provider.RawV1Alpha1().MachineConfig.MachineFeatures
	asked := features != nil && features.ApidCheckExtKeyUsage != nil && *features.ApidCheckExtKeyUsage

	return n.release.since(12) || n.release.since(3) && asked
}

// addedIn is the Talos minor version that introduced a service or a method.
var addedIn = map[string]uint64{
	"ImageService":         13,
	"LifecycleService":     13,
	"ImagePull":            5,
	"EtcdStatus":           4,
	"EtcdAlarmList":        4,
	"EtcdRemoveMemberByID": 3,
}

func (c *call) authorize(fullMethod string, maintenance bool) error {
	service, method := splitMethod(fullMethod)

	switch {
	case !c.release.since(addedIn[service]):
		return status.Errorf(codes.Unimplemented, "unknown service machine.%s", service)
	case !c.release.since(addedIn[method]):
		return status.Errorf(codes.Unimplemented, "unknown method %s for service machine.%s", method, service)
	case maintenance && method == "ApplyConfiguration":
		return nil
	case maintenance && !c.release.since(13) && method == "Version":
		return status.Error(codes.Unimplemented, "API is not implemented in maintenance mode")
	case maintenance && !c.release.since(13) && service != "State" && method != "Disks":
		return status.Errorf(codes.Unimplemented, "method %s not implemented", method)
	case !c.roles.IncludesAny(rolesFor(method, c.release)):
		return errNotAuthorized
	default:
		return nil
	}
}

func rolesFor(method string, r release) role.Set {
	operators := []role.Role{role.Admin}
	if r.since(4) {
		operators = append(operators, role.Operator)
	}

	switch method {
	case "EtcdStatus", "EtcdAlarmList", "EtcdMemberList":
		if r.since(11) {
			return role.MakeSet(append(operators, role.Reader, role.EtcdBackup)...)
		}

		if method == "EtcdMemberList" {
			return role.MakeSet(append(operators, role.Reader)...)
		}

		return role.MakeSet(operators...)
	case "Version", "Hostname", "Events", "Disks", "ServiceList", "HealthCheck", "Get", "List", "Watch":
		return role.MakeSet(append(operators, role.Reader)...)
	case "EtcdSnapshot":
		return role.MakeSet(append(operators, role.EtcdBackup)...)
	case "Reboot", "Shutdown", "Pull", "ImagePull":
		return role.MakeSet(operators...)
	default:
		return role.MakeSet(role.Admin)
	}
}
