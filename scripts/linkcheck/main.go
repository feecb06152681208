// Command linkcheck reports links in the checkout's Markdown files that lead to no file or no
// heading. It does not fetch web addresses. Run it from the top of the checkout.
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^[ \t]*```.*?^[ \t]*```")
	codeSpan  = regexp.MustCompile("`[^`\n]*`")
	link      = regexp.MustCompile(`(?m)\]\(<?([^)\s>]+)|^\[[^\]^]+\]:\s+<?([^\s>]+)`)
	heading   = regexp.MustCompile(`(?m)^#{1,6} +(.*?)\s*$`)
	anchorTag = regexp.MustCompile(`<a (?:id|name)="([^"]+)"`)
	notInSlug = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN _-]`)
)

// Templates are checked as the docs that they become.
var skipped = []string{".git", ".terraform", ".tools", "dist", "templates", "testdata"}

func main() {
	count, err := check(os.DirFS("."))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}

	fmt.Printf("All %d links within the checkout lead somewhere.\n", count)
}

// check returns the number of local links, and an error for each broken one.
func check(files fs.FS) (int, error) {
	var (
		count  int
		broken []error
	)

	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(skipped, entry.Name()):
			return fs.SkipDir
		case path.Ext(name) != ".md":
			return nil
		}

		text, err := prose(files, name)

		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(text, ""), -1) {
			written := match[1] + match[2]

			target, err := url.Parse(written)
			if err == nil && target.Scheme == "" {
				count++
				err = follow(files, name, target)
			}

			if err != nil {
				broken = append(broken, fmt.Errorf("%s: %s: %w", name, written, err))
			}
		}

		return err
	})

	return count, errors.Join(append(broken, err)...)
}

func follow(files fs.FS, from string, target *url.URL) error {
	name := from

	switch {
	case strings.HasPrefix(target.Path, "/"):
		name = path.Join(".", target.Path)
	case target.Path != "":
		name = path.Join(path.Dir(from), target.Path)
	}

	if _, err := fs.Stat(files, name); err != nil {
		return errors.New("no such file")
	}

	if target.Fragment == "" || path.Ext(name) != ".md" {
		return nil
	}

	text, err := prose(files, name)
	if err == nil && !slices.Contains(anchors(text), target.Fragment) {
		err = errors.New("no such heading")
	}

	return err
}

// prose is a file without its code blocks.
func prose(files fs.FS, name string) (string, error) {
	text, err := fs.ReadFile(files, name)

	return codeBlock.ReplaceAllString(string(text), ""), err
}

// anchors names a page's headings as GitHub does.
func anchors(text string) []string {
	var names []string

	seen := map[string]int{}

	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		slug := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if seen[slug]++; seen[slug] > 1 {
			slug = fmt.Sprintf("%s-%d", slug, seen[slug]-1)
		}

		names = append(names, slug)
	}

	for _, match := range anchorTag.FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}

	return names
}
