package machineconfig

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
)

// Visibility is the provider's reveal_paths and hide_paths. The zero value names nothing.
type Visibility struct {
	revealed, hidden *regexp.Regexp
	hiddenPaths      []string
}

// ParseVisibility reads paths as a summary spells them. Each also names what is under it, and * stands for any text.
func ParseVisibility(reveal, hide []string) (Visibility, error) {
	var errs problems
	for i, path := range reveal {
		if parts := startPattern.FindStringSubmatch(path); parts != nil && IsSecretPath(parts[1]) {
			errs.add(fmt.Sprintf("reveal_paths[%d]", i), "is one of the cluster's own secrets, which a plan never shows; remove it")
		}
	}
	return Visibility{compilePaths("reveal_paths", reveal, &errs), compilePaths("hide_paths", hide, &errs), hide}, errs.err()
}

func compilePaths(argument string, paths []string, errs *problems) *regexp.Regexp {
	var expressions []string
	for i, path := range paths {
		if path == "" {
			continue // a null, with which HCL switches an item off
		}
		if fault := pathFault(path); fault != "" {
			errs.add(fmt.Sprintf("%s[%d]", argument, i), "%s", fault)
		}
		expressions = append(expressions, strings.NewReplacer(`\[\]`, `\[\d+\]`, `\*`, `.*`).Replace(regexp.QuoteMeta(path)))
	}
	if len(expressions) == 0 {
		return nil
	}
	pattern, err := regexp.Compile(`^(` + strings.Join(expressions, "|") + `)($|[.\[/])`)
	if err != nil {
		errs.add(argument, "is too large; use * to name many paths at once")
	}
	return pattern
}

// spellings are a path with and without its section, and with and without its document's name.
func spellings(section string, at position) []string {
	return []string{at.shown, at.unnamed, section + "/" + at.shown, section + "/" + at.unnamed}
}

func (v Visibility) reveals(section string, at position) bool {
	return v.revealed != nil && slices.ContainsFunc(spellings(section, at), v.revealed.MatchString)
}

// hides also holds for a value of which only a part is named, as a summary cannot show the rest alone.
func (v Visibility) hides(section string, at position) bool {
	return v.hidden != nil && slices.ContainsFunc(spellings(section, at), func(path string) bool {
		return v.hidden.MatchString(path) || slices.ContainsFunc(v.hiddenPaths, func(named string) bool {
			named = strings.TrimLeft(named, "*")
			return strings.HasPrefix(named, path+".") || strings.HasPrefix(named, path+"[")
		})
	})
}

// Conceal hides the values in a stored summary that are to be hidden, where their config is not at hand.
func (v Visibility) Conceal(summary map[string]string) {
	for key, value := range summary {
		parts := startPattern.FindStringSubmatch(key)
		if parts == nil {
			parts = []string{key, key[strings.Index(key, "/")+1:]}
		}
		section := strings.TrimSuffix(strings.TrimSuffix(key, parts[1]), "/")
		if !isConcealed(value) && value != Absent && v.hides(section, position{shown: parts[1], unnamed: documentName.ReplaceAllString(parts[1], "$1")}) {
			summary[key] = hidden
		}
	}
}

var documentName = regexp.MustCompile(`^(\w+)/[^.]*`)

// secretSections hold nothing but the cluster's own secrets.
var secretSections = []string{
	"machine.token", "machine.ca", "cluster.id", "cluster.secret", "cluster.token", "cluster.aescbcEncryptionSecret",
	"cluster.secretboxEncryptionSecret", "cluster.ca", "cluster.aggregatorCA", "cluster.serviceAccount", "cluster.etcd.ca",
	"DiscoveryIdentityConfig", "KubeAPIServerCAConfig", "KubeAggregatorCAConfig", "KubeServiceAccountConfig", "KubeEtcdEncryptionConfig",
}

// IsSecretPath reports whether a summary's path, without its section, is among the cluster's own secrets.
func IsSecretPath(path string) bool {
	return slices.ContainsFunc(secretSections, func(section string) bool {
		rest, found := strings.CutPrefix(path, section)
		return found && (rest == "" || strings.ContainsAny(rest[:1], "./["))
	})
}

// startPattern finds where a path starts, after its section if it has one.
var startPattern = regexp.MustCompile(`^(?:[^/]*/)??((?:machine|cluster|[A-Z]\w*Config)(?:$|[./].*))`)

func pathFault(path string) string {
	parts := startPattern.FindStringSubmatch(path)
	switch {
	case parts == nil && strings.Contains(path, "*"):
		return ""
	case parts == nil, strings.HasPrefix(path, "/"):
		return "is not a path as summary spells it; write one such as machine.env.TZ, machine.files[*].content or ExtensionServiceConfig/tailscale"
	case !strings.HasPrefix(parts[1], "machine") && !strings.HasPrefix(parts[1], "cluster"):
		return "" // a document's name may have dots, and its kind may be from a newer Talos
	}
	t, at := schema.Main(), schema.Path("")
	for step := range strings.SplitSeq(parts[1], ".") {
		key, _, indexed := strings.Cut(step, "[")
		if t.Shape == schema.List {
			return fmt.Sprintf("%s is a list; write %[1]s[*] for each of its items", at)
		}
		if t.Shape != schema.Struct || strings.Contains(key, "*") {
			break
		}
		if t.Child(key) == nil {
			var conformer schema.Conformer
			conformer.ReportUnknown(key, t, at, 0)
			return conformer.Findings[0].String()
		}
		t, at = t.Child(key), at.Key(key)
		if indexed {
			t = t.Describe("")
		}
	}
	return ""
}
