// Package compatibility holds the tests of two promises: HCL that was written for
// an earlier release keeps working, and state that it stored opens whole, with an empty plan.
//
// The tests use only what a user can, so no change inside the provider is a reason to edit them.
package compatibility
