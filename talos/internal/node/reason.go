package node

import (
	"regexp"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/client"
)

var (
	// retryHeading ends the first line of what Talos has retried. Each failure follows on an indented line.
	retryHeading = regexp.MustCompile(`\d+ error\(s\) occurred:$`)
	// locations are the URLs and hosts in a failed request. They may come from the config's mirrors, and hold credentials.
	locations = regexp.MustCompile(`"?\b[a-z]+://[^\s"]+"?|\b(?:lookup|dial tcp) \S*[.:]\S*(?: on \S+)?`)
)

// oneLine gives the part of a node's message that is safe to show: its first line, and the failures that this line
// only counts. Any other further line may quote the config, as diffs and validation errors do.
func oneLine(message string) string {
	first, rest, _ := strings.Cut(message, "\n")
	if !retryHeading.MatchString(first) {
		return first
	}

	var failures []string

	for line := range strings.Lines(rest) {
		if !strings.HasPrefix(line, "\t") {
			break
		}

		if failure := locations.ReplaceAllString(strings.TrimSpace(line), "…"); !slices.Contains(failures, failure) {
			failures = append(failures, failure)
		}
	}

	if len(failures) == 0 {
		return first
	}

	return retryHeading.ReplaceAllString(first, "") + strings.Join(failures, "; ")
}

// reasonOf is what the node said when it refused a call.
func reasonOf(err error) string {
	if reason := oneLine(client.Status(err).Message()); reason != "" {
		return reason
	}

	return "the node gave no reason"
}

// isRefusal tells the node's own no from a lost connection or a weak role, which Call explains.
func isRefusal(err error) bool {
	return err != nil && !lostConnection(err) && !strings.Contains(err.Error(), "not authorized")
}
