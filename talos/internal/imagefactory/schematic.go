// Package imagefactory names the images of Talos's Image Factory, and talks to a factory.
//
// Its errors hold no credential and no value of a schematic, since kernel arguments may carry tokens.
package imagefactory

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4" // The factory hashes what this one writes.

	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// Schematic is what the factory adds to a stock image.
// Its ID is a hash of its YAML, so the fields' order and tags must stay the factory's.
type Schematic struct {
	Owner         string        `yaml:"owner,omitempty"`
	Overlay       Overlay       `yaml:"overlay,omitempty"`
	Customization Customization `yaml:"customization"`
}

// Overlay is the support for a single-board computer.
type Overlay struct {
	Image   string         `yaml:"image"`
	Name    string         `yaml:"name"`
	Options map[string]any `yaml:"options,omitempty"`
}

// Customization is the part of a Schematic that applies to any machine.
type Customization struct {
	EmbeddedConfig  string   `yaml:"embeddedMachineConfiguration,omitempty"`
	ExtraKernelArgs []string `yaml:"extraKernelArgs,omitempty"`
	Meta            []struct {
		Key   uint8  `yaml:"key"`
		Value string `yaml:"value"`
	} `yaml:"meta,omitempty"`
	SystemExtensions struct {
		Official []string `yaml:"officialExtensions,omitempty"`
	} `yaml:"systemExtensions,omitempty"`
	Bootloader string `yaml:"bootloader,omitempty"`
	SecureBoot struct {
		EnrollKeys            string `yaml:"enrollKeys,omitempty"`
		WellKnownCertificates bool   `yaml:"includeWellKnownCertificates,omitempty"`
	} `yaml:"secureboot,omitempty"`
	DiskImage struct {
		SectorSize uint `yaml:"sectorSize,omitempty"`
	} `yaml:"diskImage,omitempty"`
}

// maxSchematicSize leaves room for a large embedded config.
const maxSchematicSize = 1 << 20

var (
	unknownKeyPattern = regexp.MustCompile(`(?s)^(line \d+): field (.*) not found in type `)
	linePattern       = regexp.MustCompile(`^line \d+`)
)

// ParseSchematic reads YAML or JSON. It refuses unknown keys, whose place in the ID it cannot know.
func ParseSchematic(text string) (Schematic, error) {
	if len(text) > maxSchematicSize {
		return Schematic{}, errors.New("is larger than 1 MiB, which is the limit")
	}

	// This reader bounds aliases, and its syntax errors quote nothing.
	documents, err := yamltree.Read(text, "")
	if err != nil {
		return Schematic{}, err
	}

	if len(documents) > 1 {
		return Schematic{}, fmt.Errorf("has %d YAML documents, and a schematic is one; merge them, or remove the line of three dashes between them", len(documents))
	}

	if len(documents) == 0 || !documents[0].Is(yamltree.Map) {
		return Schematic{}, errors.New(`must be one YAML map, such as "customization: {}"; read a path with file()`)
	}

	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)

	// An empty document, such as a header of comments, leaves it nil.
	var s *Schematic

	for s == nil {
		if err := decoder.Decode(&s); err != nil {
			return Schematic{}, withoutValues(err)
		}
	}

	return s.normalized()
}

// withoutValues rewords the decoder's error, which quotes the input.
func withoutValues(err error) error {
	typeErr, ok := errors.AsType[*yaml.LoadErrors](err)
	if !ok {
		return errors.New("is not valid YAML")
	}

	if parts := unknownKeyPattern.FindStringSubmatch(typeErr.Errors[0].Error()); parts != nil {
		return fmt.Errorf("%s: a schematic has no key %s here; check its spelling and indentation", parts[1], yamltree.ShowKey(parts[2]))
	}

	return fmt.Errorf("%s: the value has the wrong type, or is out of range", linePattern.FindString(typeErr.Errors[0].Error()))
}

// normalized spells the choices as the factory stores them.
func (s Schematic) normalized() (Schematic, error) {
	c := &s.Customization
	c.Bootloader = strings.ToLower(c.Bootloader)

	switch c.Bootloader {
	case "auto", "none":
		c.Bootloader = ""
	case "", "dual-boot", "grub", "sd-boot":
	default:
		return Schematic{}, errors.New("customization.bootloader must be auto, dual-boot, grub or sd-boot")
	}

	if !slices.Contains([]string{"", "off", "manual", "if-safe", "force"}, c.SecureBoot.EnrollKeys) {
		return Schematic{}, errors.New("customization.secureboot.enrollKeys must be off, manual, if-safe or force")
	}

	return s, s.Validate()
}

// Validate refuses text that YAML's libraries write in a form that reads back as something else.
// The factory would build another image than the one that was planned.
func (s Schematic) Validate() error {
	var back Schematic

	if yaml.Unmarshal(s.YAML(), &back) != nil || back.ID() != s.ID() {
		return errors.New("has text of several lines that starts with a blank line or a space, which the factory cannot store; remove that")
	}

	return nil
}

// YAML is the text that the factory hashes.
func (s Schematic) YAML() []byte {
	text, _ := yaml.Marshal(s) // It holds only what YAML or HCL gave, which always encodes.

	return text
}

// ID is the ID that a factory without authentication gives the schematic.
func (s Schematic) ID() string { return fmt.Sprintf("%x", sha256.Sum256(s.YAML())) }
