package machineconfig

import (
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig/talos114"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// BootOnlyChanges are those of ChangedPaths that Talos 1.14 takes while it runs, but puts into effect only as it boots.
func (c *Config) BootOnlyChanges(next *Config) []string {
	wanted := next.kernelModules()
	unloads := slices.ContainsFunc(c.kernelModules(), func(module string) bool { return !slices.Contains(wanted, module) })
	sameFiles := yamltree.Equal(c.bootFiles(), next.bootFiles())
	return slices.DeleteFunc(c.ChangedPaths(next), func(path string) bool {
		if strings.HasPrefix(path, "machine.files") {
			return sameFiles
		}
		if volume := talos114.BootOnlyOnceOpen.FindStringSubmatch(path); volume != nil {
			id := kindID(volume[1], volume[2])
			return c.docs.root(id) == nil || next.docs.root(id) == nil
		}
		waits := talos114.BootOnly.MatchString(path) ||
			c.Role() == ControlPlane && talos114.BootOnlyOnControlPlanes.MatchString(path) ||
			unloads && talos114.BootOnlyOnceLoaded.MatchString(path)
		return !waits
	})
}

// bootFiles leaves out the CRI's customization, which a controller follows.
func (c *Config) bootFiles() *yamltree.Node {
	files := slices.Clone(c.main().Get("machine", "files").Elements())
	return yamltree.NewList(slices.DeleteFunc(files, func(file *yamltree.Node) bool { return file.TextAt("path") == criCustomization })...)
}

// kernelModules gives each module's name with its parameters.
func (c *Config) kernelModules() (modules []string) {
	add := func(module *yamltree.Node) {
		words := []string{module.TextAt("name")}
		for _, parameter := range module.Get("parameters").Elements() {
			words = append(words, parameter.Text)
		}
		modules = append(modules, strings.Join(words, " "))
	}
	for _, module := range c.main().Get("machine", "kernel", "modules").Elements() {
		add(module)
	}
	for _, d := range c.docs {
		if d.id.kind == "KernelModuleConfig" {
			add(d.root)
		}
	}
	return modules
}
