package main

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	pb "example.com/cairngraph-example/gen/cairngraph/v1"
)

const (
	maxAttempts = 10
	callTimeout = 30 * time.Second
	// Only a stream that works lasts this long, so its attempts are then counted afresh.
	steadyAfter = time.Minute
)

// detailOf returns the router's account of an error, or nil if the error is gRPC's own.
func detailOf(err error) *pb.ErrorDetail {
	for _, packed := range status.Convert(err).Details() {
		if detail, ok := packed.(*pb.ErrorDetail); ok {
			return detail
		}
	}
	return nil
}

func isTransient(detail *pb.ErrorDetail) bool {
	switch detail.GetKind() {
	case pb.ErrorKind_ERROR_KIND_UNAVAILABLE,
		pb.ErrorKind_ERROR_KIND_OVERLOADED,
		pb.ErrorKind_ERROR_KIND_OUTCOME_UNKNOWN:
		return true
	}
	return detail == nil
}

// retry makes attempts until one succeeds, or fails in a way that another would too.
func retry(attempt func() error) error {
	for attempts := 1; ; attempts++ {
		began := time.Now()
		err := attempt()
		if time.Since(began) > steadyAfter {
			attempts = 1
		}
		detail := detailOf(err)
		if err == nil || !isTransient(detail) || attempts == maxAttempts {
			return err
		}
		log.Printf("trying again after: %v", err)
		wait := 200*attempts + int(detail.GetRetryAfterMilliseconds())
		time.Sleep(time.Duration(wait) * time.Millisecond)
	}
}

// write sends a write under one request id, so that it is applied once however often it is sent.
func write[R any](
	ctx context.Context, send func(context.Context, *pb.WriteOptions) (*R, error),
) (response *R, err error) {
	options := &pb.WriteOptions{
		RequestId:     rand.Text(),
		AgentMetadata: map[string]*pb.Value{"agent_id": text("go-example")},
	}
	err = retry(func() error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		response, err = send(ctx, options)
		options.Resend = true
		return err
	})
	return response, err
}

// A streamer is a generated method whose answer is a stream.
type streamer[Q, R any] func(
	context.Context, *Q, ...grpc.CallOption,
) (grpc.ServerStreamingClient[R], error)

// receive makes a call, and hands each response to handle for as long as that returns true.
func receive[Q, R any](
	ctx context.Context, call streamer[Q, R], request *Q, handle func(*R) bool,
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // which is how a client leaves a stream
	stream, err := call(ctx, request)
	if err != nil {
		return err
	}
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil || !handle(response) {
			return err
		}
	}
}

// read returns all the parts of an answer. If it breaks off, it is read again from the start.
func read[Q, R any](ctx context.Context, call streamer[Q, R], request *Q) (parts []*R, err error) {
	err = retry(func() error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		parts = nil
		return receive(ctx, call, request, func(part *R) bool {
			parts = append(parts, part)
			return true
		})
	})
	return parts, err
}

func text(value string) *pb.Value {
	return &pb.Value{Kind: &pb.Value_StringValue{StringValue: value}}
}

func integer(value int64) *pb.Value {
	return &pb.Value{Kind: &pb.Value_IntValue{IntValue: value}}
}

func vector(components ...float32) *pb.Value {
	return &pb.Value{Kind: &pb.Value_VectorValue{VectorValue: &pb.Vector{Components: components}}}
}
