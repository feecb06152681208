package talostest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/emptypb"

	"terraform-provider-talos/talos/talostest"
)

// varying is what differs from run to run, or with the length of the config.
var varying = regexp.MustCompile(`\(line \d+\)|member \d{6,}`)

func TestAnswersAreThoseOfTalos(t *testing.T) {
	t.Parallel()

	table, err := os.ReadFile("testdata/talos-answers.tsv")
	require.NoError(t, err)

	byVersion := map[string][][]string{}

	for _, line := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		row := strings.Split(line, "\t")
		byVersion[row[0]] = append(byVersion[row[0]], row[1:])
	}

	require.Len(t, byVersion, 3)

	for version, rows := range byVersion {
		t.Run(version, func(t *testing.T) {
			t.Parallel()

			f := newFixture(t)
			n := f.Add(talostest.NodeOptions{Version: version})
			n.Inject(talostest.NodeNotReady) // as the stand-in kubelet left it

			for _, row := range rows {
				phase, call, want := row[0], row[1], strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\"`, `"`).Replace(row[2])

				f.settle()

				c := f.insecure(n)
				if phase != "maintenance" {
					c = f.admin(n)
				}

				limit := patience

				switch {
				case strings.HasPrefix(want, "DeadlineExceeded"):
					// The text depends on which side notices first.
					want, limit = "DeadlineExceeded", 200*time.Millisecond
				case strings.Contains(want, "go-yaml load error"):
					// Talos 1.14 has a newer YAML library than machinery, with other words for a syntax error.
					want = "InvalidArgument: decode error: "
				}

				ctx, cancel := context.WithTimeout(f.ctx, limit)
				got := f.answer(ctx, c, call)

				cancel()

				// The table cuts its answers short, and leaves out diffs.
				want, got = varying.ReplaceAllString(want, "N"), varying.ReplaceAllString(got, "N")
				assert.Equal(t, want, got[:min(len(got), len(want))], "%s, %s", phase, call)
			}
		})
	}
}

func (f *fixture) answer(ctx context.Context, c *client.Client, call string) string {
	detail, err := f.ask(ctx, c, call)

	switch code := client.StatusCode(err); {
	case err == nil:
		return strings.TrimSpace("OK " + detail)
	case errors.Is(err, context.DeadlineExceeded):
		return codes.DeadlineExceeded.String()
	case state.IsNotFoundError(err): // COSI's client keeps only the text of the status
		return strings.NewReplacer("rpc error: code = ", "", " desc = ", ": ").Replace(err.Error())
	default:
		return fmt.Sprintf("%s: %s", code, client.Status(err).Message())
	}
}

func (f *fixture) ask(ctx context.Context, c *client.Client, call string) (detail string, err error) {
	api, empty := c.MachineClient, &emptypb.Empty{}

	switch words := strings.SplitN(call, " ", 3); words[0] {
	case "Version":
		_, err = api.Version(ctx, empty)
	case "etcd":
		return serviceState(ctx, c, "etcd")
	case "MachineStatus":
		status := f.machineStatus(c)
		detail = fmt.Sprintf("stage: %s status: ready: %t unmetConditions:", status.Stage, status.Status.Ready)

		for _, condition := range status.Status.UnmetConditions {
			detail += " - name: " + condition.Name
		}

		if len(status.Status.UnmetConditions) == 0 {
			detail += " []"
		}
	case "mc":
		_, err = f.readConfig(c, words[1])
	case "unknown":
		_, err = c.COSI.Get(ctx, resource.NewMetadata("runtime", "Nos.talos.dev", "no", resource.VersionUndefined))
	case "Read":
		_, err = receive(api.Read(ctx, &machine.ReadRequest{Path: "/proc/sys/kernel/random/boot_id"}))
	case "List":
		files, err := receive(api.List(ctx, &machine.ListRequest{Root: "/var/lib/etcd"}))

		var names []string
		for _, file := range files {
			names = append(names, file.GetRelativeName())
		}

		return fmt.Sprint(names), err
	case "Kubeconfig":
		_, err = receive(api.Kubeconfig(ctx, empty))
	case "EtcdMemberList":
		_, err = api.EtcdMemberList(ctx, &machine.EtcdMemberListRequest{QueryLocal: words[1] == "local=true"})
	case "EtcdStatus":
		_, err = api.EtcdStatus(ctx, empty)
	case "EtcdSnapshot":
		_, err = receive(api.EtcdSnapshot(ctx, &machine.EtcdSnapshotRequest{}))
	case "EtcdRemoveMemberByID":
		_, err = api.EtcdRemoveMemberByID(ctx, &machine.EtcdRemoveMemberByIDRequest{MemberId: 5})
	case "Bootstrap":
		_, err = api.Bootstrap(ctx, &machine.BootstrapRequest{})
	case "ForfeitLeadership":
		_, err = api.EtcdForfeitLeadership(ctx, &machine.EtcdForfeitLeadershipRequest{})
	case "LeaveCluster":
		_, err = api.EtcdLeaveCluster(ctx, &machine.EtcdLeaveClusterRequest{})
	case "dry", "apply":
		reply, err := f.send(c, &machine.ApplyConfigurationRequest{
			Mode:   machine.ApplyConfigurationRequest_Mode(machine.ApplyConfigurationRequest_Mode_value[words[1]]),
			DryRun: words[0] == "dry",
			Data:   []byte(f.configNamed(strings.Join(words[2:], ""))),
		})

		return reply.GetMode().String() + " " + reply.GetModeDetails(), err
	default:
		f.t.Fatalf("the table names an unknown call, %q", call)
	}

	return detail, err
}

func (f *fixture) configNamed(name string) string {
	switch name {
	case "env":
		return f.patched(f.controlPlane, rebootPatch)
	case "garbage":
		return "{{{"
	case "unknown key":
		return strings.Replace(f.controlPlane, "machine:\n", "machine:\n    nope: 1\n", 1)
	case "unknown kind":
		return f.controlPlane + "---\napiVersion: v1alpha1\nkind: Nope\n"
	case "k8s too new":
		return strings.ReplaceAll(f.controlPlane, "v1.34.3", "v1.45.0")
	default:
		return f.controlPlane
	}
}

func receive[T any](stream grpc.ServerStreamingClient[T], err error) (all []*T, _ error) {
	for err == nil {
		var message *T

		message, err = stream.Recv()
		if err == nil {
			all = append(all, message)
		}
	}

	if errors.Is(err, io.EOF) {
		return all, nil
	}

	return all, err
}
