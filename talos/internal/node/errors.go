package node

import (
	"errors"
	"fmt"
	"slices"
)

// Kind says what went wrong with a node.
type Kind int

// The kinds up to Untrusted are retryable. The rest are permanent.
const (
	Unreachable Kind = iota + 1 // no answer, or the connection dropped: a call may or may not have arrived
	Busy                        // it answered, but cannot do that yet
	Untrusted                   // its endpoint does not trust it: it is in maintenance mode, or of another cluster

	Maintenance         // it has no config
	EndpointMaintenance // its endpoint has no config, and is not known to be the node
	ForeignCA
	Expired
	DualUsage
	Refused // the client certificate, for another reason
	WeakRole
	WrongName // the dialled address is not in its certificate
	WrongFingerprint
	OtherHardware // a blank machine answers that is not the one in state
	Worker
	Rejected    // the config is invalid there
	NeedsReboot // the config cannot be applied without one
	NotFound
	Exists
	Unsupported
	Failed
)

// Error is trouble with one node. It holds no config value.
type Error struct {
	Target  Target
	Kind    Kind
	Problem string // for a retryable error, a phrase that reads well after "still"
	Hint    string

	tolerated bool
	cause     error
}

func (e *Error) Error() string {
	if e.Hint == "" {
		return fmt.Sprintf("node %s: %s", e.Target, e.Problem)
	}

	return fmt.Sprintf("node %s: %s; %s", e.Target, e.Problem, e.Hint)
}

// Unwrap gives the context's error when a wait ran out or was interrupted.
func (e *Error) Unwrap() error { return e.cause }

// Errorf is a permanent error about a node.
func Errorf(target Target, format string, args ...any) *Error {
	return &Error{Target: target, Kind: Failed, Problem: fmt.Sprintf(format, args...)}
}

// Pending is a state that Poll waits out. The text should read well after "still".
func Pending(target Target, format string, args ...any) *Error {
	return &Error{Target: target, Kind: Busy, Problem: fmt.Sprintf(format, args...)}
}

// WithHint gives a copy that says what to do about it.
func (e *Error) WithHint(hint string) *Error {
	hinted := *e
	hinted.Hint = hint

	return &hinted
}

// KindOf gives the kind of an *Error, and 0 for any other error or nil.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}

	return 0
}

// Is reports whether err is an *Error of one of the kinds.
func Is(err error, kinds ...Kind) bool { return slices.Contains(kinds, KindOf(err)) }

// IsRetryable reports whether a later attempt may succeed. The error of a wait that has ended is final.
func IsRetryable(err error) bool {
	e, ok := errors.AsType[*Error](err)

	return ok && e.cause == nil && (e.Kind <= Untrusted || e.tolerated)
}

// Ignore gives nil for an error of one of the kinds.
func Ignore(err error, kinds ...Kind) error {
	if Is(err, kinds...) {
		return nil
	}

	return err
}

// Tolerate makes err retryable if it is of one of the kinds.
func Tolerate(err error, kinds ...Kind) error {
	e, ok := errors.AsType[*Error](err)
	if !ok || !slices.Contains(kinds, e.Kind) {
		return err
	}

	tolerated := *e
	tolerated.tolerated = true

	return &tolerated
}

// Problem is err without the node's address and the hint, for use inside another message.
func Problem(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Problem
	}

	return err.Error()
}
