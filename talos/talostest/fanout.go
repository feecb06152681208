package talostest

import (
	"errors"
	"io"
	"sync"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

// Every reply that can fan out starts like common.Empty or common.EmptyResponse
// on the wire. Read as those, the rest of it survives as unknown fields.

func reinterpret(from any, into proto.Message) error {
	message, ok := from.(proto.Message)
	if !ok {
		return errors.New("not a protobuf message")
	}

	wire, err := proto.Marshal(message)
	if err != nil {
		return err
	}

	return proto.Unmarshal(wire, into)
}

func failureOf(target string, err error) *common.Empty {
	return &common.Empty{Metadata: &common.Metadata{Hostname: target, Error: err.Error(), Status: status.Convert(err).Proto()}}
}

// gather calls every target, and merges their replies and failures into one reply.
func gather(targets []string, deliver func(target string) (proto.Message, error)) *common.EmptyResponse {
	var (
		merged common.EmptyResponse
		mu     sync.Mutex
		calls  sync.WaitGroup
	)

	for _, target := range targets {
		calls.Go(func() {
			var replies common.EmptyResponse

			reply, err := deliver(target)
			if err == nil {
				err = reinterpret(reply, &replies)
			}

			for _, message := range replies.GetMessages() {
				message.Metadata = &common.Metadata{Hostname: target}
			}

			if err != nil {
				replies.Messages = []*common.Empty{failureOf(target, status.Convert(err).Err())}
			}

			mu.Lock()
			defer mu.Unlock()

			merged.Messages = append(merged.Messages, replies.GetMessages()...)
		})
	}

	calls.Wait()

	return &merged
}

// replayedStream gives one target its own copy of the client's messages.
type replayedStream struct {
	grpc.ServerStream

	requests []*emptypb.Empty
	send     func(message any) error
}

func (s *replayedStream) SendMsg(message any) error { return s.send(message) }

func (s *replayedStream) RecvMsg(into any) error {
	message, ok := into.(proto.Message)
	if !ok || len(s.requests) == 0 {
		return io.EOF
	}

	next := s.requests[0]
	s.requests = s.requests[1:]

	return reinterpret(next, message)
}

func receiveAll(stream grpc.ServerStream, info *grpc.StreamServerInfo) (requests []*emptypb.Empty, err error) {
	for info.IsClientStream || len(requests) == 0 {
		request := &emptypb.Empty{}

		if err := stream.RecvMsg(request); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}

		requests = append(requests, request)
	}

	return requests, nil
}

func fanOutStream(targets []string, stream grpc.ServerStream, info *grpc.StreamServerInfo, deliver func(string, grpc.ServerStream) error) error {
	requests, err := receiveAll(stream, info)
	if err != nil {
		return err
	}

	if !info.IsServerStream {
		return stream.SendMsg(gather(targets, func(target string) (proto.Message, error) {
			reply := &common.EmptyResponse{}

			return reply, deliver(target, &replayedStream{stream, requests, func(message any) error { return reinterpret(message, reply) }})
		}))
	}

	var (
		sending sync.Mutex
		calls   sync.WaitGroup
	)

	send := func(message *common.Empty) error {
		sending.Lock()
		defer sending.Unlock()

		return stream.SendMsg(message)
	}

	for _, target := range targets {
		calls.Go(func() {
			err := deliver(target, &replayedStream{stream, requests, func(message any) error {
				labelled := &common.Empty{}
				if err := reinterpret(message, labelled); err != nil {
					return err
				}

				labelled.Metadata = &common.Metadata{Hostname: target}

				return send(labelled)
			}})
			if err != nil {
				_ = send(failureOf(target, status.Convert(err).Err())) // fails only once the client has gone
			}
		})
	}

	calls.Wait()

	return nil
}
