package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-talos/talos/internal/node"
)

const (
	defaultTimeout = 10 * time.Minute
	// answerTimeout is how long a node gets where nobody waits for it: in a refresh, in a plan, and as a peer.
	answerTimeout = 5 * time.Second
	// maxParallel bounds the connections that are made at once.
	maxParallel = 256
)

// Member is a node and the means to reach it.
type Member struct {
	Target       node.Target
	Credentials  node.Credentials
	Fingerprints []string // that it may show in maintenance mode; none accepts any
	// Maintenance is where it waits without a config, if that is not its own address.
	Maintenance node.Address
	// NodeID is the machine that is meant, or "" for whichever answers.
	NodeID string
}

// key names the machine in the ledger.
func (m Member) key() string { return cmp.Or(m.NodeID, m.Target.String()) }

// peer is another node of the cluster, reached through the member's endpoint.
func (m Member) peer(address node.Address) Member {
	return Member{Target: m.Target.Peer(address), Credentials: m.Credentials}
}

// direct is the same node without its endpoint.
func (m Member) direct() Member {
	m.Target = node.Direct(m.Target.Node)

	return m
}

// visit puts a short question to the member, on a connection of its own.
func visit[T any](ctx context.Context, member Member, question func(context.Context, *node.Client) (T, error)) (T, error) {
	client, err := node.Dial(member.Target, member.Credentials)
	if err != nil {
		var none T

		return none, err
	}

	defer client.Close()

	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()

	return question(ctx, client)
}

// visitAny visits all the addresses of one machine at once, and gives the first answer, or else the first's error.
func visitAny[T any](ctx context.Context, ways []Member, question func(context.Context, *node.Client) (T, error)) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	answers, errs := make([]T, len(ways)), make([]error, len(ways))

	inParallel(ways, func(i int, way Member) {
		if answers[i], errs[i] = visit(ctx, way, question); errs[i] == nil {
			cancel()
		}
	})

	var none T

	switch i := slices.Index(errs, nil); {
	case i >= 0:
		return answers[i], nil
	case len(ways) == 0:
		return none, errors.New("has no address")
	default:
		return none, errs[0]
	}
}

func (m Member) peers(addresses []node.Address) []Member {
	ways := make([]Member, len(addresses))
	for i, address := range addresses {
		ways[i] = m.peer(address)
	}

	return ways
}

func inParallel[T any](items []T, do func(int, T)) {
	var group errgroup.Group

	group.SetLimit(maxParallel)

	for i, item := range items {
		group.Go(func() error {
			do(i, item)

			return nil
		})
	}

	_ = group.Wait() // No function gives an error.
}

// Outcome is what became of one node.
type Outcome int

// The outcomes.
const (
	Untouched Outcome = iota // it surely has what it had
	Uncertain                // something was sent, and not all of it confirmed
	Done                     // it has what was wanted, maybe from before
	Assumed                  // it cannot be asked yet, and is taken to have it
)

// Report is what a rollout did, also when it failed.
type Report struct {
	Outcomes []Outcome // one for each node, in the order given
	Machines []Machine // likewise
	Warnings []string
}

// Machine is what a rollout learnt of a node, for state to keep.
type Machine struct {
	NodeID string // "" if it was not seen
	// Holds is the digest of a config that it turned out to run, against what the plan said.
	Holds   string
	Failure *Failure
}

func emptyReport(nodes int) Report {
	return Report{Outcomes: make([]Outcome, nodes), Machines: make([]Machine, nodes)}
}

// job is the work on one node.
type job struct {
	Member

	client  *node.Client
	cluster *cluster
	roster  *roster
	pace    pace
	timeout time.Duration // for each wait

	// origin and destination are set if its config moves it.
	origin, destination node.Target

	outcome   Outcome
	holds     string
	heldSince time.Time // for a join
	failure   *Failure  // set until the node is back from a change, of this run or an earlier one
	warnings  []string
	err       error
}

func (c *Coordinator) newJob(member Member, timeout time.Duration) (*job, error) {
	client, err := node.Dial(member.Target, member.Credentials)
	if err != nil {
		return nil, err
	}

	return &job{
		Member: member, client: client, cluster: c.clusterOf(member.Credentials), roster: &c.roster,
		pace: c.pace, timeout: cmp.Or(timeout, defaultTimeout),
	}, nil
}

func (j *job) warnf(format string, args ...any) {
	if warning := fmt.Sprintf("node %s: ", j.Target) + fmt.Sprintf(format, args...); !slices.Contains(j.warnings, warning) {
		j.warnings = append(j.warnings, warning)
	}
}

// poll waits for one thing within the job's timeout. An endpoint in maintenance mode may have its config on the way,
// and a machine that has moved its certificate.
func (j *job) poll(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, j.timeout)
	defer cancel()

	tolerated := []node.Kind{node.EndpointMaintenance}
	if j.moves() {
		tolerated = append(tolerated, node.WrongName)
	}

	return node.Poll(ctx, func(ctx context.Context) error { return node.Tolerate(try(ctx), tolerated...) })
}

func (j *job) await(ctx context.Context, done check) error {
	return j.poll(ctx, func(ctx context.Context) error { return done(ctx, j.client) })
}

// pollUnlessStopped is poll for a job that has not begun, which the cluster's first failure ends.
func (j *job) pollUnlessStopped(ctx context.Context, try func(context.Context) error) error {
	return j.poll(ctx, func(ctx context.Context) error {
		if err := j.cluster.stop(j.Target); err != nil {
			return err
		}

		return try(ctx)
	})
}

// report closes the jobs and sums them up. Those that were only stopped, or interrupted in the queue, add no error
// of their own when another has one.
func report(jobs []*job) (Report, error) {
	var (
		summary    Report
		errs, idle []error
	)

	for _, j := range jobs {
		j.client.Close()

		summary.Outcomes = append(summary.Outcomes, j.outcome)
		summary.Machines = append(summary.Machines, Machine{NodeID: j.NodeID, Holds: j.holds, Failure: j.failure})
		summary.Warnings = append(summary.Warnings, j.warnings...)

		switch {
		case errors.As(j.err, new(stopped)), errors.As(j.err, new(refusal)) && errors.Is(j.err, context.Canceled):
			idle = append(idle, j.err)
		case j.err != nil:
			errs = append(errs, j.err)
		}
	}

	if len(errs) == 0 && len(idle) > 0 {
		return summary, idle[0]
	}

	return summary, errors.Join(errs...)
}
