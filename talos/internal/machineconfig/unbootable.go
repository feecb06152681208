package machineconfig

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/siderolabs/talos/pkg/machinery/constants"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

const (
	stopsBoot        = ", or the node stops as it boots"
	mustExist        = "must be a file that Talos or an extension has already" + stopsBoot + "; a new file needs op: create and a path under /var"
	criCustomization = "/etc/" + constants.CRICustomizationConfigPart
	criRegistries    = "/etc/" + constants.CRIRegistryConfigPart
)

// findUnbootable finds what Talos's boot tasks and services fail on.
func (m *mistakes) findUnbootable(docs documents) {
	machine := docs.root(mainID).Get("machine")
	m.checkFiles(machine.Get("files").Elements())
	m.checkDisks(machine.Get("disks").Elements())
	for _, e := range machine.Get("env").Fields() {
		if e.Key == "" || e.Key[0] == '=' || strings.Contains(e.Key+e.Value.Text, "\x00") {
			m.add(schema.Path("machine.env").Key(e.Key), "must have a name and no NUL byte"+stopsBoot, e.Value)
		}
	}
	for i, mount := range machine.Get("kubelet", "extraMounts").Elements() {
		if mount.TextAt("source") == "" || mount.TextAt("destination") == "" {
			m.add(schema.Path("machine.kubelet.extraMounts").Index(i), "needs a source and a destination, or the kubelet never starts", mount)
		}
	}
	for _, d := range docs {
		if d.id.kind == "CRICustomizationConfig" {
			m.checkTOML(d.id.path().Key("content"), d.root.Get("content"))
		}
	}
}

var (
	// stockFolders are those in the root of Talos that hold any file.
	stockFolders = placesOf("bin boot dev etc lib lib64 opt proc run sbin sys system usr var")
	// stockFiles are the files of Talos that users have reason to change.
	stockFiles = placesOf(`/etc/nfsmount.conf /etc/lvm/lvm.conf /etc/containerd/config.toml /etc/cri/containerd.toml
		/etc/cri/conf.d/00-base.part /etc/cri/conf.d/01-registries.part /etc/cri/conf.d/cri.toml /etc/cri/conf.d/base-spec.json
		/etc/hosts /etc/resolv.conf /etc/machine-id /etc/os-release /etc/localtime /etc/iscsi/initiatorname.iscsi
		/etc/nvme/hostid /etc/nvme/hostnqn /etc/ssl/certs/ca-certificates /etc/ssl/certs/ca-certificates.crt`)
)

// checkFiles follows Talos's WriteUserFiles.
func (m *mistakes) checkFiles(files []*yamltree.Node) {
	written, folders := map[string]*yamltree.Node{}, map[string]*yamltree.Node{}
	for i, file := range files {
		at, op, name := schema.Path("machine.files").Index(i), file.TextAt("op"), file.TextAt("path")
		clean := path.Join("/", name)
		inVar := strings.HasPrefix(strings.TrimLeft(name, "/"), "var/") && isWritable(clean)
		isManifest := path.Dir(name) == constants.ManifestsDirectory
		clash := folders[clean]
		for folder := path.Dir(clean); folder != "/" && clash == nil; folder = path.Dir(folder) {
			clash, folders[folder] = written[folder], file
		}
		switch {
		case !slices.Contains([]string{"create", "append", "overwrite"}, op):
			m.add(at.Key("op"), "must be create, append or overwrite"+stopsBoot, file)
		case name == criCustomization && written[clean] != nil:
			m.add(at, "only one item may write the CRI customization"+stopsBoot+"; join their contents", file, written[clean])
		case name == criCustomization:
			m.checkTOML(at.Key("content"), file.Get("content"))
		case name == "" || strings.HasSuffix(name, "/") || clean == "/var":
			m.add(at.Key("path"), "must name a file, and not a folder"+stopsBoot, file)
		case clash != nil:
			m.add(at.Key("path"), "must not use another item's file as a folder, or its folder as a file"+stopsBoot, file, clash)
		case op == "create" && !inVar && !isManifest:
			m.add(at.Key("path"), "must be under /var when op is create"+stopsBoot+
				"; to change a file that Talos has elsewhere, use op: overwrite or append", file)
		case op == "create", written[clean] != nil, stockFiles[clean]:
		case inVar, isManifest:
			m.doubt(at.Key("op"), "needs the file to exist, and a new node, which lacks it, stops as it boots; create also replaces a file", file)
		case stockFolders[strings.Split(clean, "/")[1]]:
			m.doubt(at.Key("path"), mustExist, file)
		default:
			m.add(at.Key("path"), mustExist, file)
		}
		written[clean] = file
	}
}

// isWritable reports whether a clean path is on EPHEMERAL, directly or through an overlay.
func isWritable(clean string) bool {
	return strings.HasPrefix(clean, "/var/") ||
		slices.ContainsFunc(constants.Overlays, func(overlay constants.SELinuxLabeledPath) bool { return strings.HasPrefix(clean, overlay.Path+"/") })
}

func (m *mistakes) checkTOML(at schema.Path, content *yamltree.Node) {
	const largest = 256 << 10 // The library does not limit nesting, which could exhaust the stack.
	if len(content.TextAt()) > largest {
		return
	}
	err := toml.Unmarshal([]byte(content.TextAt()), &map[string]any{})
	if err == nil {
		return
	}
	hint := "look for a key or table that is set twice" // The library's message may quote a value.
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		hint = fmt.Sprintf("look at its line %d", line)
	}
	m.add(at, "must be valid TOML"+stopsBoot+"; "+hint, content)
}

func (m *mistakes) checkDisks(disks []*yamltree.Node) {
	for i, disk := range disks {
		at := schema.Path("machine.disks").Index(i)
		if !strings.Contains(disk.TextAt("device"), "/") {
			m.add(at.Key("device"), "must be a path, such as /dev/sdb"+stopsBoot, disk)
		}
		for j, partition := range disk.Get("partitions").Elements() {
			if !isWritable(path.Join("/", partition.TextAt("mountpoint"))) {
				m.doubt(at.Key("partitions").Index(j).Key("mountpoint"), "must be under /var or exist already"+stopsBoot, partition)
			}
		}
	}
}
