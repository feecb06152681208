package talostest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"time"
)

const (
	startupPollInterval = 100 * time.Millisecond
	logTailSize         = 2000
)

// RealEtcd makes control planes run real etcd members, with etcd and etcdctl
// from PATH. Each listens on its node's address, so the host needs all of 127/8.
func RealEtcd() NetworkOption { return func(o *networkOptions) { o.realEtcd = true } }

// RealKubernetes is RealEtcd with a real kube-apiserver from PATH on each
// control plane, whatever version the config asks for.
func RealKubernetes() NetworkOption {
	return func(o *networkOptions) { o.realEtcd, o.realKubernetes = true, true }
}

// realParts runs the real programs of one network. Their keys and data live in dir.
type realParts struct {
	network *Network
	dir     string

	mu      sync.Mutex
	members map[netip.Addr]*process
	clients map[authority][]string
}

func (nw *Network) openRealParts() error {
	if !nw.options.realEtcd {
		return nil
	}

	programs := []string{"etcd", "etcdctl"}
	if nw.options.realKubernetes {
		programs = append(programs, "kube-apiserver")
	}

	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is not on PATH; install it, or run make test-e2e: %w", program, err)
		}
	}

	dir, err := os.MkdirTemp("", "talostest")
	if err != nil {
		return err
	}

	nw.realParts = &realParts{network: nw, dir: dir, members: map[netip.Addr]*process{}, clients: map[authority][]string{}}
	nw.etcd = nw.realParts

	return nil
}

// writeFiles puts files into a new folder, and returns a function that gives the path of each.
func (p *realParts) writeFiles(files map[string][]byte) (func(name string) string, error) {
	dir, err := os.MkdirTemp(p.dir, "files")
	if err != nil {
		return nil, err
	}

	path := func(name string) string { return filepath.Join(dir, name) }

	for name, content := range files {
		if err = os.WriteFile(path(name), content, 0o600); err != nil {
			return nil, err
		}
	}

	return path, nil
}

// command leaves out the environment, whose ETCD_* and proxy settings would steer the program.
func command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = []string{"ETCDCTL_API=3", "ETCD_UNSUPPORTED_ARCH=" + runtime.GOARCH}
	cmd.SysProcAttr = dieWithParent()

	return cmd
}

// process is a running server.
type process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

// spawn starts a server that is killed when ctx ends.
func (p *realParts) spawn(ctx context.Context, logPath, program string, args ...string) (*process, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}

	defer log.Close()

	server := &process{cmd: command(ctx, program, args...), logPath: logPath, exited: make(chan struct{})}
	server.cmd.Stdout, server.cmd.Stderr = log, log
	started := make(chan error)

	p.network.running.Go(func() {
		defer close(server.exited)

		// Linux kills the child when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()

		err := server.cmd.Start()
		if started <- err; err == nil {
			_ = server.cmd.Wait() // it ends by a signal
		}
	})

	return server, <-started
}

// awaitReady polls until probe succeeds or the process ends.
func (s *process) awaitReady(probe func() error) error {
	for probe() != nil {
		select {
		case <-s.exited:
			log, err := os.ReadFile(s.logPath)

			return errors.Join(fmt.Errorf("%s exited: %s", s.cmd.Args[0], bytes.TrimSpace(log[max(0, len(log)-logTailSize):])), err)
		case <-time.After(startupPollInterval):
		}
	}

	return nil
}
