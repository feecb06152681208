package provider

import (
	"context"
	"errors"
	"os"

	"terraform-provider-talos/talos/internal/home"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// restoredFrom is the object that the create was given as recover_from_url_wo.
var restoredFrom = sdkserver.Note[string]{Name: "restored_from"}

func checkRecovery(c *bootstrapCall) error {
	_, pathErr := home.Expand(c.Next.RecoverFrom.Value)
	_, urlErr := parseSnapshotURL("recover_from_url_wo", c.Config.RecoverFromURL)

	switch {
	case c.Next.RecoverFrom.IsSet() && c.Config.RecoverFromURL.IsSet():
		return problem.New("recover_from_url_wo", "cannot be set together with recover_from; keep one")
	case !c.Creating() && !c.Config.RecoverFromURL.IsSet():
		urlErr = nil
	}

	return errors.Join(problem.Blame("recover_from", pathErr), urlErr)
}

// bootstrap has the whole snapshot, verified, before it asks anything of a node.
func (s *session) bootstrap(ctx context.Context, c *bootstrapCall, machine observe.Machine) error {
	request := s.bootstrapRequest(c, machine)
	run := func() error {
		warnings, err := s.coordinator.Bootstrap(ctx, request)
		c.WarnAll(warnings)

		return err
	}

	url, err := parseSnapshotURL("recover_from_url_wo", c.Config.RecoverFromURL)
	if err != nil {
		return err
	} else if c.Config.RecoverFromURL.IsNull() {
		return run()
	}

	restoredFrom.Set(c.Operation, url.String())

	return withTemporaryFile(func(file *os.File) error {
		if err := downloadSnapshot(ctx, url, file, c.Timeout()); err != nil {
			return problem.Blame("recover_from_url_wo", err)
		}

		request.RecoverFrom = file.Name()

		return run()
	})
}

// warnOfUnusedSnapshot holds back at plan unless the node has etcd data: Terraform plans an update before a
// replacement too, and shows that update's warnings.
func (s *session) warnOfUnusedSnapshot(ctx context.Context, c *bootstrapCall) {
	machine := s.plannedMachine(c.Prior.connection, c.Config.connection)
	if unusedSnapshot(c) == nil || machine.Target == (node.Target{}) || machine.Credentials.Cluster() == "" {
		return
	}

	if hasData, _ := ask(ctx, machine, refreshLimit, (*node.Client).HasEtcdData); hasData {
		c.Warn(unusedSnapshot(c))
	}
}

// unusedSnapshot is a warning if an existing resource is given a new snapshot, or else nil.
func unusedSnapshot(c *bootstrapCall) error {
	const unused = "restores nothing on an existing talos_bootstrap; a restore needs -replace, and control planes that have no etcd data"

	switch url, _ := parseSnapshotURL("recover_from_url_wo", c.Config.RecoverFromURL); {
	case c.Creating():
		return nil
	case c.Next.RecoverFrom.IsSet() && !c.Next.RecoverFrom.Equal(c.Prior.RecoverFrom):
		return problem.New("recover_from", unused)
	case url.String() != "" && url.String() != restoredFrom.Get(c.Operation):
		return problem.New("recover_from_url_wo", unused)
	default:
		return nil
	}
}
