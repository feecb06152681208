package safety

import (
	"fmt"
	"slices"

	"github.com/blang/semver/v4"

	"terraform-provider-talos/talos/internal/version"
)

// Versions are the Kubernetes versions in a config. One that is absent, or not a version, is zero.
type Versions struct{ APIServer, Kubelet semver.Version }

// ParseVersions reads the tags of the two images.
func ParseVersions(apiServer, kubelet string) Versions {
	return Versions{version.Parse(apiServer), version.Parse(kubelet)}
}

// Moves reports whether both versions are known, and differ.
func Moves(from, to semver.Version) bool {
	return version.Known(from) && version.Known(to) && from.NE(to)
}

// Rises is Moves to a later version.
func Rises(from, to semver.Version) bool { return Moves(from, to) && to.GT(from) }

// minorOf orders minor releases, with neighbours one apart.
func minorOf(v semver.Version) uint64 { return v.Major*1000 + v.Minor }

// SameMinors reports whether only patch releases differ, which MaySkew always permits on a cluster that is in step.
func (v Versions) SameMinors(other Versions) bool {
	return minorOf(v.APIServer) == minorOf(other.APIServer) && minorOf(v.Kubelet) == minorOf(other.Kubelet)
}

// MaySkew holds a node's change against the versions of the API servers that are ready. One that never became ready
// does not count, so that a failed upgrade can be taken back.
func MaySkew(from, to Versions, ready []semver.Version) Verdict {
	// With none ready, the kubelet shows how far an upgrade had come.
	oldest, newest := from.APIServer, from.APIServer
	if len(ready) > 0 {
		oldest, newest = slices.MinFunc(ready, semver.Version.Compare), slices.MaxFunc(ready, semver.Version.Compare)
	} else if version.Known(from.Kubelet) && (!version.Known(oldest) || from.Kubelet.LT(oldest)) {
		oldest, newest = from.Kubelet, from.Kubelet
	}

	switch apiServerMoves, kubeletMoves := Moves(from.APIServer, to.APIServer), Moves(from.Kubelet, to.Kubelet); {
	case apiServerMoves && minorOf(to.APIServer) > minorOf(oldest)+1:
		return refuseJump(oldest, to.APIServer)
	case apiServerMoves && minorOf(to.APIServer) < minorOf(newest):
		return refuseDowngrade(newest, to.APIServer)
	case kubeletMoves && minorOf(to.Kubelet) > max(minorOf(from.Kubelet), minorOf(oldest))+1:
		return refuseJump(from.Kubelet, to.Kubelet)
	// A kubelet that is ahead of the API servers may come back to them.
	case kubeletMoves && minorOf(to.Kubelet) < min(minorOf(from.Kubelet), minorOf(newest)):
		return refuseDowngrade(from.Kubelet, to.Kubelet)
	case kubeletMoves && version.Known(to.APIServer) && minorOf(to.Kubelet) > minorOf(to.APIServer):
		return Verdict{
			Step: Refuse, Reason: fmt.Sprintf("its kubelet (%s) would be ahead of its API server (%s)", to.Kubelet, to.APIServer),
			Fix: "change kubernetes_version rather than the kubelet's image",
		}
	default:
		return Verdict{}
	}
}

func refuseJump(from, to semver.Version) Verdict {
	return Verdict{
		Step: Refuse, Reason: fmt.Sprintf("Kubernetes cannot go from %s to %s, which is more than one minor version", from, to),
		Fix: fmt.Sprintf("set kubernetes_version to a %d.%d release first", from.Major, from.Minor+1),
	}
}

func refuseDowngrade(from, to semver.Version) Verdict {
	return Verdict{
		Step: Refuse, Reason: fmt.Sprintf("Kubernetes cannot be downgraded from %s to %s, an earlier minor version", from, to),
		Fix: fmt.Sprintf("set kubernetes_version to %s, which it runs, or later", from),
	}
}
