package talostest

import (
	"context"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func (n *Node) stage() runtime.MachineStage {
	switch b := n.boot; {
	case b.sequence != nil:
		return b.sequence.stage
	case !n.configured():
		return runtime.MachineStageMaintenance
	case b.finished:
		return runtime.MachineStageRunning
	default:
		return runtime.MachineStageBooting
	}
}

// machineStatus is ready in every stage but booting and running, as on a real node.
func (n *Node) machineStatus() runtime.MachineStatusSpec {
	b, spec := n.boot, runtime.MachineStatusSpec{Stage: n.stage()}

	unmet := func(failing bool, name, reason string) {
		if failing {
			spec.Status.UnmetConditions = append(spec.Status.UnmetConditions, runtime.UnmetCondition{Name: name, Reason: reason})
		}
	}

	if spec.Stage == runtime.MachineStageBooting || spec.Stage == runtime.MachineStageRunning {
		unmet(n.faults[ClockNotSynced], "time", "time is not synced")
		unmet(!b.servicesUp, "services", "service(s) not running: cri, kubelet")
		unmet(b.servicesUp && n.controlPlane() && !n.etcdHealthy(), "services", "service(s) not healthy: etcd")
		unmet(b.servicesUp && !b.kubelet.running(), "services", "service(s) not running: kubelet")
		unmet(n.unreadyPod() != "", "staticPods", "kube-system/"+n.unreadyPod()+" not ready")
		unmet(n.release.since(5) && !b.kubelet.ready, "nodeReady", "node is not ready")
	}

	spec.Status.Ready = len(spec.Status.UnmetConditions) == 0

	return spec
}

func (n *Node) reconcileStatus() {
	b := n.boot

	if b.config == nil && b.servicesUp {
		b.config = n.active
	}

	if !b.finished && b.servicesUp && b.session != nil && (!n.controlPlane() || n.etcdHealthy()) {
		b.finished, n.inService = true, true
	}

	now := n.machineStatus()
	if now.Stage == b.lastStatus.Stage && slices.Equal(now.Status.UnmetConditions, b.lastStatus.Status.UnmetConditions) {
		return
	}

	b.lastStatus = now
	event := &machine.MachineStatusEvent{
		Stage:  machine.MachineStatusEvent_MachineStage(now.Stage),
		Status: &machine.MachineStatusEvent_MachineStatus{Ready: now.Status.Ready},
	}

	for _, condition := range now.Status.UnmetConditions {
		event.Status.UnmetConditions = append(event.Status.UnmetConditions,
			&machine.MachineStatusEvent_MachineStatus_UnmetCondition{Name: condition.Name, Reason: condition.Reason})
	}

	b.publish("", event)
}

// The states of a service.
const (
	serviceWaiting   = "Waiting"
	servicePreparing = "Preparing"
	serviceRunning   = "Running"
	serviceFinished  = "Finished"
	serviceFailed    = "Failed"
)

const healthCheckFailed = "Health check failed: "

type service struct {
	id, state, message string
	healthy            bool
}

func healthyService(id string) service {
	return service{id: id, state: serviceRunning, message: "Health check successful", healthy: true}
}

func (n *Node) services() []service {
	services := []service{healthyService("apid"), healthyService("containerd"), healthyService("machined"), healthyService("udevd")}

	if !n.configured() || !n.installed && !n.unattended() {
		return services
	}

	ids := []string{"cri", "kubelet"}

	if n.controlPlane() {
		ids = append(ids, "trustd")
		services = append(services, n.etcdServiceState())
	}

	for _, id := range ids {
		switch {
		case !n.boot.servicesUp:
			services = append(services, service{id: id, state: serviceWaiting, message: "Waiting for volumes"})
		case id == "kubelet":
			services = append(services, n.boot.kubelet.service())
		default:
			services = append(services, healthyService(id))
		}
	}

	return services
}

func (n *Node) etcdServiceState() service {
	state := func(name, message string) service { return service{id: "etcd", state: name, message: message} }

	switch etcd := &n.boot.etcd; {
	case !n.boot.servicesUp:
		return state(serviceWaiting, `Waiting for service "cri" to be "up"`)
	case etcd.failure != nil:
		return state(serviceFailed, "Failed to run pre stage: "+etcd.failure.Error())
	case etcd.stopped:
		return state(serviceFinished, "Service finished successfully")
	case n.etcdHealthy():
		return healthyService("etcd")
	case n.member == nil || !etcd.running && n.wantsEtcd():
		return state(servicePreparing, "Running pre state")
	case n.member.up() && n.member.learner:
		return state(serviceRunning, healthCheckFailed+errLearner.Error())
	default:
		return state(serviceRunning, healthCheckFailed+"context deadline exceeded")
	}
}

func (machineService) ServiceList(ctx context.Context, _ *emptypb.Empty) (*machine.ServiceListResponse, error) {
	c, list := callOf(ctx), &machine.ServiceList{}

	return &machine.ServiceListResponse{Messages: []*machine.ServiceList{list}}, c.inspect(func() error {
		for _, s := range c.node.services() {
			since := timestamppb.New(c.boot.began)
			if s.id == "kubelet" && c.boot.servicesUp {
				since = timestamppb.New(c.boot.kubelet.started)
			}

			health := &machine.ServiceHealth{Unknown: s.state != serviceRunning, Healthy: s.healthy, LastChange: since}
			if s.state == serviceRunning && !s.healthy {
				health.LastMessage = strings.TrimPrefix(s.message, healthCheckFailed)
			}

			list.Services = append(list.Services, &machine.ServiceInfo{
				Id:     s.id,
				State:  s.state,
				Health: health,
				Events: &machine.ServiceEvents{Events: []*machine.ServiceEvent{{Msg: s.message, State: s.state, Ts: since}}},
			})
		}

		return nil
	})
}
