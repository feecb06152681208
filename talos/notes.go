package talos

import (
	"context"
	"encoding/json"

	"terraform-provider-talos/talos/internal/rollout"
)

// notesKey is their place in a resource's private state, beside what the SDK keeps there.
const notesKey = "talos"

// notes are what a resource remembers and no plan shows.
type notes struct {
	// Failures are the changes that nodes have not come back from, by address.
	Failures map[string]*rollout.Failure `json:"failures,omitempty"`
	// AppliedFiles are digests of the @file patches at the last apply.
	AppliedFiles map[string]string `json:"applied_files,omitempty"`

	passing
}

// passing are the notes that go from a refresh or a plan to the next apply, and end there.
type passing struct {
	// RefreshedFiles are digests of the @file patches at the refresh.
	RefreshedFiles map[string]string `json:"refreshed_files,omitempty"`
	// Answered is set if the refresh reached the node.
	Answered bool `json:"answered,omitempty"`
	// Updated and Ticket are set by the plan of an update. Terraform hands them to the create of a replacement.
	Updated bool           `json:"updated,omitempty"`
	Ticket  rollout.Ticket `json:"ticket,omitempty"`
	// Created is set by the plan of a create. Terraform hands it to the destroy of a replacement.
	Created bool `json:"created,omitempty"`
}

func (n *notes) setFailure(address string, failure *rollout.Failure) {
	if failure == nil {
		delete(n.Failures, address)

		return
	}

	if n.Failures == nil {
		n.Failures = map[string]*rollout.Failure{}
	}

	n.Failures[address] = failure
}

// readNotes gives empty ones for private state that has none.
func readNotes(private []byte) *notes {
	var stored struct {
		Notes notes `json:"talos"` // notesKey
	}

	_ = json.Unmarshal(private, &stored)

	return &stored.Notes
}

// into gives the private state with these notes in it.
func (n *notes) into(private []byte) []byte {
	var entries map[string]json.RawMessage

	if json.Unmarshal(private, &entries) != nil || entries == nil {
		entries = map[string]json.RawMessage{}
	}

	// Neither can fail: they hold only text, numbers and flags.
	entries[notesKey], _ = json.Marshal(n)
	private, _ = json.Marshal(entries)

	return private
}

type notesInContext struct{}

// withNotes carries them past the SDK, which shows a resource's functions no private state.
func withNotes(ctx context.Context, n *notes) context.Context {
	return context.WithValue(ctx, notesInContext{}, n)
}

func notesOf(ctx context.Context) *notes {
	if n, ok := ctx.Value(notesInContext{}).(*notes); ok {
		return n
	}

	return &notes{}
}
