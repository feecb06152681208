package provider

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// nodeWarning is the form of every message about one node.
var nodeWarning = regexp.MustCompile(`(?s)^node (\S+): (.*)`)

// groupWarnings makes one warning of those that say the same of several nodes, and names each node.
func (s *session) groupWarnings(warnings []error) (grouped []error) {
	type group struct {
		place int
		first string
		nodes []string
	}

	groups, seen := map[string]*group{}, map[string]bool{}

	for _, warning := range warnings {
		parts := nodeWarning.FindStringSubmatch(warning.Error())
		if parts == nil || s.coordinator == nil {
			grouped = append(grouped, warning)
			continue
		}
		if seen[parts[0]] {
			continue
		}
		seen[parts[0]] = true

		name := s.coordinator.Describe(parts[1])
		cause := strings.ReplaceAll(parts[2], "no room for "+name, "no room for it")
		if groups[cause] == nil {
			groups[cause], grouped = &group{place: len(grouped), first: parts[0]}, append(grouped, nil)
		}
		groups[cause].nodes = append(groups[cause].nodes, name)
	}

	for cause, g := range groups {
		switch {
		case len(g.nodes) > 1:
			grouped[g.place] = fmt.Errorf("each of %d nodes: %s\nNodes: %s", len(g.nodes), cause, strings.Join(g.nodes, ", "))
		case strings.HasSuffix(g.nodes[0], ")"):
			grouped[g.place] = errors.New(g.first + "\nNode: " + g.nodes[0])
		default:
			grouped[g.place] = errors.New(g.first)
		}
	}
	return grouped
}
