package talostest

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
)

const (
	etcdStopTimeout = 15 * time.Second
	probeTimeout    = 2 * time.Second
)

var etcdClientLeaf = leaf{commonName: "talos", usages: clientUsage, lifetime: componentCertificateLifetime}

func etcdClientTLS(cfg *machineConfig) (*tls.Config, error) {
	certificate, err := etcdClientLeaf.issueTLS(cfg.provider.Cluster().Etcd().CA())

	return &tls.Config{
		MinVersion: tls.VersionTLS12, RootCAs: poolOf([]byte(cfg.etcdCA.Value())), Certificates: []tls.Certificate{certificate},
	}, err
}

// etcdClientFiles returns the paths of the CA, the certificate and the key for a client of the config's etcd.
func (p *realParts) etcdClientFiles(cfg *machineConfig) ([]string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()

	if files := p.clients[cfg.etcdCA]; files != nil {
		return files, nil
	}

	pair, err := etcdClientLeaf.issue(cfg.provider.Cluster().Etcd().CA())
	if err != nil {
		return nil, err
	}

	path, err := p.writeFiles(map[string][]byte{"ca": []byte(cfg.etcdCA.Value()), "crt": pair.crt, "key": pair.key})
	if err != nil {
		return nil, err
	}

	p.clients[cfg.etcdCA] = []string{path("ca"), path("crt"), path("key")}

	return p.clients[cfg.etcdCA], nil
}

// etcdctl runs a command against one member, and decodes its output unless into is nil.
func (p *realParts) etcdctl(ctx context.Context, via etcdContact, into any, args ...string) error {
	files, err := p.etcdClientFiles(via.config)
	if err != nil {
		return err
	}

	// Only when needed: etcdctl 3.4 crashes on printing a promotion as JSON.
	if into != nil {
		args = append(args, "--write-out=json")
	}

	var stderr bytes.Buffer

	cmd := command(ctx, "etcdctl", slices.Concat(args, []string{
		"--endpoints=" + clientURL(via.address), "--cacert=" + files[0], "--cert=" + files[1], "--key=" + files[2],
		"--dial-timeout=20s", "--command-timeout=20s",
	})...)
	cmd.Stderr = &stderr

	output, err := cmd.Output()
	if err != nil {
		lines := strings.Split(strings.TrimSpace(stderr.String()), "\n")

		return fmt.Errorf("etcdctl %s: %w: %s", args[0], err, lines[len(lines)-1])
	}

	if into == nil {
		return nil
	}

	return json.NewDecoder(bytes.NewReader(output)).Decode(into)
}

func (p *realParts) memberAt(address netip.Addr) *process {
	p.mu.Lock()
	defer p.mu.Unlock()

	return p.members[address]
}

func (p *realParts) start(ctx context.Context, launch etcdLaunch) (uint64, error) {
	// The last member here has been told to stop, and must let go of its ports and data.
	if previous := p.memberAt(launch.address); previous != nil {
		<-previous.exited
	}

	server, err := p.spawnEtcd(ctx, launch)
	if err != nil {
		return 0, err
	}

	p.mu.Lock()
	p.members[launch.address] = server
	p.mu.Unlock()

	config, err := etcdClientTLS(launch.config)
	if err != nil {
		return 0, err
	}

	var status machine.EtcdMemberStatus

	err = server.awaitReady(func() error {
		probeCtx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()

		if err := (jsonClient{clientURL(launch.address), config}).do(probeCtx, http.MethodGet, "/version", nil, nil); err != nil {
			return err
		}

		return p.refineStatus(ctx, launch.etcdContact, &status)
	})

	return status.GetMemberId(), err
}

func (p *realParts) spawnEtcd(ctx context.Context, launch etcdLaunch) (*process, error) {
	// Peers on loopback connect from 127.0.0.1, and etcd checks that against their certificate.
	pair, err := leaf{
		commonName: launch.name, names: []string{launch.address.String(), localhost.String()},
		usages: slices.Concat(serverUsage, clientUsage), lifetime: componentCertificateLifetime,
	}.issue(launch.config.provider.Cluster().Etcd().CA())
	if err != nil {
		return nil, err
	}

	path, err := p.writeFiles(map[string][]byte{
		"ca": []byte(launch.config.etcdCA.Value()), "crt": pair.crt, "key": pair.key, "snapshot": launch.snapshot,
	})
	if err != nil {
		return nil, err
	}

	peer, client, clusterState := peerURL(launch.address), clientURL(launch.address), "existing"

	if len(launch.peers) == 0 {
		launch.peers, clusterState = []string{launch.name + "=" + peer}, "new"
	}

	identity := []string{
		"--name=" + launch.name, "--data-dir=" + filepath.Join(p.dir, launch.dataID), "--initial-advertise-peer-urls=" + peer,
		"--initial-cluster=" + strings.Join(launch.peers, ","), "--initial-cluster-token=" + launch.dataID,
	}

	if launch.snapshot != nil {
		restore := []string{"snapshot", "restore", path("snapshot"), "--skip-hash-check=" + strconv.FormatBool(launch.skipHashCheck)}

		if err = p.etcdctl(ctx, launch.etcdContact, nil, slices.Concat(restore, identity)...); err != nil {
			return nil, err
		}
	}

	return p.spawn(ctx, path("log"), "etcd", append(identity,
		"--initial-cluster-state="+clusterState, "--listen-peer-urls="+peer, "--listen-client-urls="+client, "--advertise-client-urls="+client,
		"--client-cert-auth", "--trusted-ca-file="+path("ca"), "--cert-file="+path("crt"), "--key-file="+path("key"),
		"--peer-client-cert-auth", "--peer-trusted-ca-file="+path("ca"), "--peer-cert-file="+path("crt"), "--peer-key-file="+path("key"),
		"--logger=zap", "--log-level=warn", "--pre-vote", "--election-timeout=2000",
		// The model applies etcd's rules for changes of membership, without its five-second wait between them.
		"--strict-reconfig-check=false",
	)...)
}

// stop gives a leader the time to hand over.
func (p *realParts) stop(address netip.Addr) {
	if server := p.memberAt(address); server != nil && server.cmd.Process.Signal(syscall.SIGTERM) == nil {
		select {
		case <-server.exited:
		case <-time.After(etcdStopTimeout):
		}
	}
}

type listedMember struct {
	ID        uint64
	IsLearner bool
}

func hexID(id uint64) string { return strconv.FormatUint(id, 16) }

func (p *realParts) addLearner(ctx context.Context, via etcdContact, address netip.Addr) (uint64, error) {
	var reply struct {
		Member  listedMember
		Members []listedMember
	}

	if err := p.etcdctl(ctx, via, &reply, "member", "list"); err != nil {
		return 0, err
	}

	// The model knows of no learner, so any is left from a join that was cut short.
	for _, member := range reply.Members {
		if member.IsLearner {
			if err := p.remove(ctx, via, member.ID); err != nil {
				return 0, err
			}
		}
	}

	err := p.etcdctl(ctx, via, &reply, "member", "add", "learner", "--learner", "--peer-urls="+peerURL(address))

	return reply.Member.ID, err
}

// unlessDone drops the error with which etcd says that an earlier try succeeded.
func unlessDone(err error, text string) error {
	if err != nil && strings.Contains(err.Error(), text) {
		return nil
	}

	return err
}

func (p *realParts) promote(ctx context.Context, via etcdContact, id uint64) error {
	err := p.etcdctl(ctx, via, nil, "member", "promote", hexID(id))
	if err != nil && strings.Contains(err.Error(), "in sync with leader") {
		return err
	}

	return unlessDone(err, "can only promote a learner member")
}

func (p *realParts) remove(ctx context.Context, via etcdContact, id uint64) error {
	return unlessDone(p.etcdctl(ctx, via, nil, "member", "remove", hexID(id)), "member not found")
}

func (p *realParts) moveLeader(ctx context.Context, leader etcdContact, to uint64) error {
	return p.etcdctl(ctx, leader, nil, "move-leader", hexID(to))
}

func (p *realParts) refineStatus(ctx context.Context, member etcdContact, status *machine.EtcdMemberStatus) error {
	var replies [1]struct {
		Status struct {
			Header struct {
				MemberID uint64 `json:"member_id"`
			}
			Version                                       string
			DBSize, DBSizeInUse                           int64
			Leader, RaftIndex, RaftTerm, RaftAppliedIndex uint64
			Errors                                        []string
			IsLearner                                     bool
		}
	}

	if err := p.etcdctl(ctx, member, &replies, "endpoint", "status"); err != nil {
		return err
	}

	seen := replies[0].Status
	status.MemberId, status.Leader, status.IsLearner, status.Errors = seen.Header.MemberID, seen.Leader, seen.IsLearner, seen.Errors
	status.ProtocolVersion, status.StorageVersion = seen.Version, seen.Version
	status.DbSize, status.DbSizeInUse = seen.DBSize, seen.DBSizeInUse
	status.RaftIndex, status.RaftTerm, status.RaftAppliedIndex = seen.RaftIndex, seen.RaftTerm, seen.RaftAppliedIndex

	return nil
}

func (p *realParts) snapshot(ctx context.Context, member etcdContact, _ []byte) ([]byte, error) {
	path, err := p.writeFiles(nil)
	if err != nil {
		return nil, err
	}

	if err = p.etcdctl(ctx, member, nil, "snapshot", "save", path("snapshot")); err != nil {
		return nil, err
	}

	return os.ReadFile(path("snapshot"))
}
