// Command tools finds the programs that a make target needs, and installs the missing ones into
// .tools. It needs nothing but Go. Run it from the top of the checkout.
//
//	tools NAME...   prints a PATH on which each NAME is a suitable version
//	tools -cli      prints the file name of a suitable tofu or terraform
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

func main() {
	cli := flag.Bool("cli", false, "print the file name of a suitable tofu or terraform")
	flag.Parse()

	answer, err := run(*cli, flag.Args())
	if err != nil {
		fmt.Fprintln(os.Stderr, "tools:", err)
		os.Exit(1)
	}

	fmt.Println(answer)
}

func run(cli bool, names []string) (string, error) {
	dir, err := filepath.Abs(".tools")
	if err != nil {
		return "", err
	}

	box := toolbox{dir: dir, catalog: catalog}
	if cli {
		return box.either("tofu", "terraform")
	}

	return box.path(names)
}

// A toolbox is a folder with one subfolder for each installed tool and version.
type toolbox struct {
	dir     string
	catalog []tool
}

func (b toolbox) lookUp(name string) (tool, error) {
	i := slices.IndexFunc(b.catalog, func(t tool) bool { return t.name == name })
	if i < 0 {
		return tool{}, fmt.Errorf("%s is not in scripts/tools/catalog.go", name)
	}

	return b.catalog[i], nil
}

// path is PATH, preceded by the folders of those tools that it lacks.
func (b toolbox) path(names []string) (string, error) {
	var dirs []string

	for _, name := range names {
		t, err := b.lookUp(name)
		if err != nil {
			return "", err
		}

		if _, ok := t.onPath(); ok {
			continue
		}

		program, err := b.install(t)
		if err != nil {
			return "", err
		}

		dirs = append(dirs, filepath.Dir(program))
	}

	return strings.Join(append(dirs, os.Getenv("PATH")), string(os.PathListSeparator)), nil
}

// either returns the first of the tools that PATH has, or else installs the first.
func (b toolbox) either(names ...string) (string, error) {
	var tools []tool

	for _, name := range names {
		t, err := b.lookUp(name)
		if err != nil {
			return "", err
		}

		if program, ok := t.onPath(); ok {
			return program, nil
		}

		tools = append(tools, t)
	}

	return b.install(tools[0])
}

// install returns the pinned version's file name. The file appears whole or not at all.
func (b toolbox) install(t tool) (string, error) {
	program := filepath.Join(b.dir, t.name+"-"+t.version, t.name)
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}

	if err := os.MkdirAll(filepath.Dir(program), 0o755); err != nil {
		return "", err
	}

	scratch, err := os.MkdirTemp(b.dir, "installing-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)

	fmt.Fprintf(os.Stderr, "Installing %s %s into .tools\n", t.name, t.version)

	obtained, err := b.obtain(t, scratch)
	if err != nil {
		err = fmt.Errorf("cannot install %s %s: %w", t.name, t.version, err)
		if t.pattern != nil {
			err = fmt.Errorf("%w\nput %s %s or later on PATH instead", err, t.name, t.minimum)
		}

		return "", err
	}

	return program, os.Rename(obtained, program)
}

// obtain leaves the program somewhere under scratch and returns its file name.
func (b toolbox) obtain(t tool, scratch string) (string, error) {
	if t.goPackage != "" {
		return goInstall(t, scratch)
	}

	// conda-forge lacks some builds for macOS and Arm, so its failure is not the last word.
	var condaErr error

	if _, err := exec.LookPath("micromamba"); err == nil {
		program, err := condaInstall(t, scratch)
		if err == nil {
			return program, nil
		}

		condaErr = fmt.Errorf("micromamba: %w", err)
	}

	program, err := downloadRelease(t, scratch)
	if err != nil {
		return "", errors.Join(condaErr, err)
	}

	return program, nil
}

// onPath returns the program that PATH gives for the tool, if its version will do.
func (t tool) onPath() (string, bool) {
	program, err := exec.LookPath(t.name)
	if err != nil || t.pattern == nil {
		return "", false
	}

	cmd := exec.Command(program, t.versionArgs...)
	cmd.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1") // or terraform asks HashiCorp for news

	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", false
	}

	match := t.pattern.FindSubmatch(output)

	return program, match != nil && slices.Compare(numbers(string(match[1])), numbers(t.minimum)) >= 0
}

func numbers(version string) []int {
	var parts []int

	for part := range strings.SplitSeq(version, ".") {
		n, _ := strconv.Atoi(part) // patterns capture digits only
		parts = append(parts, n)
	}

	return parts
}
