package talostest

import (
	"errors"
	"fmt"
	"strings"
)

// Talos's errors often span lines, and their first line only counts the rest.

// retriedError is how Talos reports what it has tried more than once.
func retriedError(err error) error { return fmt.Errorf("1 error(s) occurred:\n\t%w", err) }

// errorList is how it reports the failures of several checks. It is nil if none failed.
func errorList(problems ...error) error {
	var lines []string

	for _, problem := range problems {
		if problem != nil {
			lines = append(lines, "\t* "+problem.Error()+"\n")
		}
	}

	switch len(lines) {
	case 0:
		return nil
	case 1:
		return errors.New("1 error occurred:\n" + lines[0] + "\n")
	default:
		return fmt.Errorf("%d errors occurred:\n%s\n", len(lines), strings.Join(lines, "")) //nolint:staticcheck // Talos's ends so.
	}
}
