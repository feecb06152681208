package rollout

import (
	"context"
	"errors"
	"strings"
	"time"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/safety"
)

const (
	// kubernetesPatience is how long its API is waited for. It outlasts the reboot of a lone control plane.
	kubernetesPatience = 5 * time.Minute
	// uncordonGrace is what lifting a cordon gets after an interrupt.
	uncordonGrace = 1500 * time.Millisecond
)

// cordon is a Node that the job may have made unschedulable.
type cordon struct {
	api  *kube.Client
	name string
}

// drain gives the step that empties the node, or none unless it is wanted. The purpose is a word such as "rebooted".
func (j *job) drain(wanted bool, purpose string) []func(context.Context) error {
	if !wanted {
		return nil
	}

	return []func(context.Context) error{func(ctx context.Context) error {
		reaching, cancel := context.WithTimeout(ctx, kubernetesPatience)
		defer cancel()

		if err := node.Poll(reaching, j.findCordon); err != nil || j.cordon == nil {
			return err
		}

		j.logf(ctx, "draining")
		hint, start := "it was not "+purpose+": let those pods move, raise the timeout, or set drain = false", time.Now()

		switch err := j.cordon.api.Drain(ctx, j.cordon.name); {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			seen := strings.TrimSuffix(err.Error(), ": "+ctx.Err().Error())
			return node.GaveUp(node.Pending(j.Target, "%s", seen).WithHint(hint), ctx.Err(), time.Since(start))
		default:
			return node.Errorf(j.Target, "%v", err).WithHint(hint)
		}
	}}
}

// findCordon leaves it nil if there is nothing to drain, as before bootstrap.
func (j *job) findCordon(ctx context.Context) error {
	name, err := j.client.KubernetesName(ctx)
	if err != nil || name == "" {
		return err
	}

	entry := j.cluster.FindControlPlane(ctx, j.Machine)
	if entry.Found && entry.State() == safety.NotStarted {
		return nil
	}

	api, err := j.cluster.DialKubernetes(ctx, entry)
	if failure, ok := errors.AsType[*node.Error](err); ok && failure.Hint == observe.HintEndpoint {
		return failure.WithHint(failure.Hint + ", or drain = false")
	} else if err != nil {
		return err
	}

	if err = api.Ready(ctx); err != nil {
		api.Close()
		return node.Pending(j.Target, "waiting to drain: %v", err).WithHint(observe.HintReachKubernetes + ", or set drain = false")
	}
	j.cordon = &cordon{api, name}
	return nil
}

// uncordon runs also after a failure or an interrupt, unless the node is gone, and with it perhaps the route to Kubernetes.
func (j *job) uncordon(ctx context.Context) error {
	c := j.cordon
	if j.cordon = nil; c == nil {
		return nil
	}
	defer c.api.Close()

	if c.name == "" {
		return nil
	}

	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(j.timeout, kubernetesPatience))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(uncordonGrace, cancel) })()

	if err := c.api.Uncordon(detached, c.name); err != nil {
		return node.Errorf(j.Target, "may still be cordoned: %v", err).WithHint("apply again, or run kubectl uncordon " + c.name)
	}
	return nil
}

// uncordonLeftover lifts the cordon of a run that was killed. It tries briefly, since Kubernetes need not be up.
func (j *job) uncordonLeftover(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, observe.AnswerTimeout)
	defer cancel()

	if j.findCordon(ctx) == nil {
		_ = j.uncordon(ctx)
	}
}
