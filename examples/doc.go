// Package examples holds the tests of the example stacks. Run them with make test-examples.
package examples
