package rollout

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
)

// A kubelet keeps its certificate until its own config stops trusting the issuer, and then rejoins with the bootstrap
// token. Left to that, every worker would be cut off from when the API servers drop a CA until its own turn. So a
// worker's kubelet is made to rejoin earlier, in the turn in which it learns of a new issuer.

const hintRestoreToken = "restore it with `talosctl -n CONTROL_PLANE get manifests 00-kubelet-bootstrapping-token -o jsonpath='{.spec[0]}' | " +
	"kubectl replace --force -f -`"

var (
	kubernetesCAPaths = regexp.MustCompile(`^cluster\.(ca|acceptedCAs)\b`)
	caPaths           = regexp.MustCompile(`^(machine|cluster)\.(ca|acceptedCAs)\b`)
)

// dropsKubeletCA holds if the step itself has the kubelet rejoin.
func (s *step) dropsKubeletCA() bool {
	return s.outdated != nil && !s.outdated.IssuedBy(s.next.Trust().KubernetesCAs()...)
}

// assessKubelet finds out whether the step leaves the kubelet with a certificate of another CA than the issuing one.
// Then kubelets are about to rejoin: this one, or the workers' after this control plane.
func (u *update) assessKubelet(ctx context.Context, s *step) error {
	issuer := s.next.KubernetesIssuer()
	if issuer == "" || s.staged() || !slices.ContainsFunc(s.paths, kubernetesCAPaths.MatchString) {
		return nil
	}

	certificate, err := u.client.KubeletCertificate(ctx)
	if certificate == nil || certificate.IssuedBy(issuer) {
		return err
	}

	s.outdated = certificate

	if u.coordinator.Applying() {
		return u.checkToken(ctx, s)
	}

	if s.dropsKubeletCA() && !u.controlPlane() {
		u.warnf("has a kubelet certificate of the CA that is dropped, so it will be NotReady from the control planes' turn until its own; " +
			`to avoid that, first apply rotate_ca's "accept" and then "issue" again`)
	}

	// A plan has more to ask within its time.
	ctx, cancel := context.WithTimeout(ctx, observe.AnswerTimeout/2)
	defer cancel()

	if err = u.checkToken(ctx, s); !node.IsRetryable(err) {
		return err
	}

	u.warnf("is %s; the apply will not change it before it can, so %s", node.Problem(err), observe.HintReachKubernetes)

	return nil
}

// checkToken gives a retryable error while Kubernetes does not answer.
func (u *update) checkToken(ctx context.Context, s *step) error {
	token := s.active.BootstrapToken()
	if s.dropsKubeletCA() {
		token = s.next.BootstrapToken()
	}

	entry := observe.Entry{Machine: u.Machine, Found: true}
	if !u.controlPlane() {
		entry = u.cluster.FindControlPlane(ctx, u.Machine)
	}

	// The control planes have looked, and awaitSigners warns that none answers.
	if !entry.Found {
		return nil
	}

	api, err := u.cluster.DialKubernetes(ctx, entry)
	if err != nil {
		return err
	}

	defer api.Close()

	switch fault, err := api.TokenFault(ctx, token); {
	case err != nil:
		return node.Pending(u.Target, "unable to check the bootstrap token, with which kubelets must rejoin (%v)", err).WithHint(observe.HintReachKubernetes)
	case fault != "":
		return invalid{node.Errorf(u.Target, "this change of the Kubernetes CA has kubelets rejoin with the bootstrap token, whose Secret in kube-system %s", fault).
			WithHint(hintRestoreToken)}
	default:
		return nil
	}
}

// onlyRejoins reports whether the step changes nothing but CAs, on a worker whose kubelet none of the signers accepts.
func (s *step) onlyRejoins(signers []*machineconfig.Config) bool {
	return s.dropsKubeletCA() && !s.reboots && len(xslices.Filter(s.paths, caPaths.MatchString)) == len(s.paths) &&
		!slices.ContainsFunc(signers, func(signer *machineconfig.Config) bool { return s.outdated.IssuedBy(signer.Trust().KubernetesCAs()...) })
}

// rejoinKubelet gives a worker, ahead of its step, the config that it has with the new issuer as its only Kubernetes CA.
// As the step comes second, a node that has its config has been through this.
func (u *update) rejoinKubelet(ctx context.Context, s *step, before *baseline) error {
	if !s.signed || s.outdated == nil || s.dropsKubeletCA() {
		return nil
	}

	config, err := s.active.WithOnlyKubernetesCAOf(s.next)
	if err != nil {
		return node.Errorf(u.Target, "%v", err)
	}

	u.logf(ctx, "getting its kubelet a certificate of the new CA")

	replyLost, err := u.send(func() ([]string, error) { return u.client.Apply(ctx, config, node.ApplyNoReboot) })
	if err == nil {
		err = u.awaitConfig(ctx, &step{config: config, mode: node.ApplyNoReboot, paths: s.paths, replyLost: replyLost})
	}

	if err != nil {
		return err
	}

	return u.poll(ctx, func(ctx context.Context) error {
		if err := cmp.Or(u.checkRejoined(ctx, s), u.checkRecovered(ctx, before)); err != nil {
			return err
		}

		// The step restarts it once more.
		before.Kubelet, err = u.client.Service(ctx, "kubelet")
		before.sent = time.Now()

		return err
	})
}

func (u *update) checkRejoined(ctx context.Context, s *step) error {
	certificate, err := u.client.KubeletCertificate(ctx)
	if err != nil || certificate.IssuedBy(s.next.KubernetesIssuer()) {
		return err
	}

	return node.Pending(u.Target, "without a certificate of the new Kubernetes CA for its kubelet").
		WithHint("read talosctl logs kubelet, and look for its request with kubectl get csr")
}
