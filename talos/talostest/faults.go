package talostest

// Fault is something that is wrong with a node from Inject until Heal.
type Fault string

// The faults that a node can have, several at a time.
const (
	// NeverReturns keeps the node down after its next reboot.
	NeverReturns Fault = "never returns"
	// DropApplyReply carries out ApplyConfiguration, dry runs aside, and breaks the connection before the reply.
	DropApplyReply Fault = "drops the apply reply"
	// DropBootstrapReply does the same to Bootstrap.
	DropBootstrapReply Fault = "drops the bootstrap reply"
	// Hang accepts connections and calls, and answers none. etcd keeps running.
	Hang Fault = "hangs"
	// UnhealthyEtcd takes the node's etcd member down while its API keeps answering.
	UnhealthyEtcd Fault = "unhealthy etcd"
	// UnhealthyEtcdUntilReboot is UnhealthyEtcd that a reboot cures.
	UnhealthyEtcdUntilReboot Fault = "unhealthy etcd until a reboot"
	// NeverJoins keeps a control plane from joining etcd, so bootstrapping it splits the cluster.
	NeverJoins Fault = "never joins"
	// ClockNotSynced makes Bootstrap answer that time is not in sync.
	ClockNotSynced Fault = "clock not synced"
	// TrustdUnreachable keeps a worker from getting a certificate, so its API goes on with the CAs that it has.
	TrustdUnreachable Fault = "trustd unreachable"
	// APIServerFails keeps a kube-apiserver that starts from now on from becoming ready.
	APIServerFails Fault = "kube-apiserver fails"
	// APIServerCrashLoops makes a kube-apiserver that starts from now on show as Ready for CrashTime,
	// without serving, and then restart with a new container ID.
	APIServerCrashLoops Fault = "kube-apiserver crash loops"
	// ControllerManagerFails keeps a kube-controller-manager that starts from now on from becoming ready.
	ControllerManagerFails Fault = "kube-controller-manager fails"
	// SchedulerFails does the same to a kube-scheduler.
	SchedulerFails Fault = "kube-scheduler fails"
	// NodeNotReady keeps the Kubernetes node from being Ready.
	NodeNotReady Fault = "node not ready"
	// PullFails makes image pulls fail.
	PullFails Fault = "pull fails"
	// InstallerFails makes installs and upgrades fail after they were accepted.
	InstallerFails Fault = "installer fails"
	// RollsBack lets an upgrade install, and then boots the previous version.
	RollsBack Fault = "rolls back"
	// CorruptSnapshot flips a byte in etcd snapshots.
	CorruptSnapshot Fault = "corrupt snapshot"
	// TruncatedSnapshot ends etcd snapshots early, without an error.
	TruncatedSnapshot Fault = "truncated snapshot"
)

// Faults lists every Fault.
func Faults() []Fault {
	return []Fault{
		NeverReturns, DropApplyReply, DropBootstrapReply, Hang, UnhealthyEtcd, UnhealthyEtcdUntilReboot, NeverJoins, ClockNotSynced,
		APIServerFails, APIServerCrashLoops, NodeNotReady, PullFails, InstallerFails, RollsBack, CorruptSnapshot, TruncatedSnapshot,
		TrustdUnreachable, ControllerManagerFails, SchedulerFails,
	}
}

// configTest picks out the configs that cause a fault.
type configTest func(config string) bool

func (test configTest) holds(cfg *machineConfig) bool {
	return test != nil && cfg != nil && test(cfg.text)
}

type badConfigs struct{ unreachable, apiServerFails, apiServerCrashLoops, controllerManagerFails, kubeletFails configTest }

// Inject gives the node a fault.
func (n *Node) Inject(fault Fault) { n.network.update(func() { n.faults[fault] = true }) }

// Heal removes every fault, those that depend on the config included, and boots a node that never returned.
func (n *Node) Heal() {
	n.network.update(func() {
		clear(n.faults)
		n.badConfigs = badConfigs{}
		n.activate(n.active)

		if n.heldDown {
			n.powerUp(atOnce)
		}
	})
}

// UnreachableWhen cuts the node off from clients and peers for as long as its
// active config satisfies bad, which must not call the network or a node.
func (n *Node) UnreachableWhen(bad func(config string) bool) {
	n.network.update(func() {
		n.badConfigs.unreachable = bad
		n.activate(n.active)
	})
}

// APIServerFailsWhen is APIServerFails for a pod whose config satisfies bad, so that another config cures it.
// Like UnreachableWhen's, bad must not call the network or a node.
func (n *Node) APIServerFailsWhen(bad func(config string) bool) {
	n.network.update(func() { n.badConfigs.apiServerFails = bad })
}

// APIServerCrashLoopsWhen does the same for APIServerCrashLoops.
func (n *Node) APIServerCrashLoopsWhen(bad func(config string) bool) {
	n.network.update(func() { n.badConfigs.apiServerCrashLoops = bad })
}

// ControllerManagerFailsWhen does the same for ControllerManagerFails.
func (n *Node) ControllerManagerFailsWhen(bad func(config string) bool) {
	n.network.update(func() { n.badConfigs.controllerManagerFails = bad })
}

// KubeletFailsWhen keeps a kubelet from running if it starts from a config that satisfies bad.
// Its node is then not Ready, and its static pods stay as they are.
func (n *Node) KubeletFailsWhen(bad func(config string) bool) {
	n.network.update(func() { n.badConfigs.kubeletFails = bad })
}

// OnCall runs hook before the node handles each call, with the method named as
// for Calls. The hook may block, and may use the network and its nodes. Nil removes it.
func (n *Node) OnCall(hook func(method string)) { n.network.update(func() { n.onCall = hook }) }

func (n *Node) has(fault Fault) bool { return read(n.network, func() bool { return n.faults[fault] }) }

// silent reports whether packets for the node's API go unanswered.
func (n *Node) silent() bool { return n.isolated || n.faults[Hang] }
