package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/progress"
)

const defaultTimeout = 10 * time.Minute

// job is the work on one node.
type job struct {
	Member

	client  *node.Client
	cluster *cluster
	roster  *roster
	dead    *deadNodes
	pace    Pace
	timeout time.Duration // for each wait

	kubernetesEndpoint string

	// origin and destination are set if its config moves it.
	origin, destination node.Target

	outcome     Outcome
	sawHardware bool // Hardware is what the machine showed in this job
	installed   bool // it was sent a first config
	holds       string
	heldSince   time.Time // for a join
	failure     *Failure  // set until the node is back from a change, of this run or an earlier one
	warnings    []string
	err         error
}

func (c *Coordinator) newJob(member Member, timeout time.Duration) (*job, error) {
	client, err := node.Dial(member.Target, member.Credentials)
	if err != nil {
		return nil, err
	}

	return &job{
		Member: member, client: client, cluster: c.clusterOf(member.Credentials), roster: &c.roster, dead: &c.dead,
		pace: c.pace, timeout: cmp.Or(timeout, defaultTimeout), kubernetesEndpoint: c.kubernetesEndpoint,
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

// logf reports a step of the job. It never takes a config value.
func (j *job) logf(ctx context.Context, format string, args ...any) {
	progress.Logf(ctx, "node %s: %s", j.Target, fmt.Sprintf(format, args...))
}
