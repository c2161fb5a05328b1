// A tour of CairnGraph from Go, in a new tenant. It writes, queries and searches, and then leaves
// and resumes a change stream and a journey's stream.
//
//	go generate && go run . [HOST:PORT]
package main

//go:generate go build -o bin/ tool
//go:generate buf generate

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	pb "example.com/cairngraph-example/gen/cairngraph/v1"
)

const rollout = `
journey_type: rollout
stages:
  - {name: review, requires_hitl: true, allowed_transitions: [shipped, dropped]}
  - {name: shipped}
  - {name: dropped}
`

type properties = map[string]*pb.Value

type tour struct {
	graph    pb.GraphServiceClient
	search   pb.SearchServiceClient
	changes  pb.ChangeServiceClient
	journeys pb.JourneyServiceClient
}

func main() {
	address := "127.0.0.1:7800"
	if len(os.Args) > 1 {
		address = os.Args[1]
	}
	if err := run(context.Background(), address); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, address string) error {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()

	tenant := "example-" + rand.Text()
	fmt.Println("tenant", tenant)
	ctx = metadata.AppendToOutgoingContext(ctx, "cairngraph-tenant", tenant)
	if key := os.Getenv("CAIRNGRAPH_API_KEY"); key != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+key)
	}

	t := tour{
		graph:    pb.NewGraphServiceClient(conn),
		search:   pb.NewSearchServiceClient(conn),
		changes:  pb.NewChangeServiceClient(conn),
		journeys: pb.NewJourneyServiceClient(conn),
	}
	for _, step := range []func(context.Context) error{
		t.writeGraph, t.query, t.searchRunbooks, t.resumeChanges, t.resumeJourney,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (t tour) writeGraph(ctx context.Context) error {
	nodes := []*pb.AddNodeRequest{
		node("checkout", "Service", properties{"tier": integer(1)}),
		node("drain-pool", "Runbook", properties{
			"text": text("Drain the connection pool"), "embedding": vector(0.9, 0.1, 0),
		}),
		node("rotate-keys", "Runbook", properties{
			"text": text("Rotate the signing keys"), "embedding": vector(0, 0.2, 0.9),
		}),
	}
	for _, request := range nodes {
		added, err := t.addNode(ctx, request)
		if err != nil {
			return err
		}
		fmt.Println("added", added.Node.NodeId)
	}
	_, err := write(ctx, func(ctx context.Context, o *pb.WriteOptions) (*pb.AddEdgeResponse, error) {
		return t.graph.AddEdge(ctx, &pb.AddEdgeRequest{
			SourceId: "drain-pool", TargetId: "checkout", EdgeType: "COVERS", Options: o,
		})
	})
	if err != nil {
		return err
	}

	// Under a new request id it is a new write, and the node's id is taken.
	_, err = t.addNode(ctx, nodes[0])
	if detail := detailOf(err); detail.GetKind() == pb.ErrorKind_ERROR_KIND_ALREADY_EXISTS {
		fmt.Println("already exists:", detail.EntityId)
		return nil
	}
	return err
}

func node(id, label string, values properties) *pb.AddNodeRequest {
	return &pb.AddNodeRequest{NodeId: &id, Labels: []string{label}, Properties: values}
}

func (t tour) addNode(ctx context.Context, request *pb.AddNodeRequest) (*pb.AddNodeResponse, error) {
	return write(ctx, func(ctx context.Context, o *pb.WriteOptions) (*pb.AddNodeResponse, error) {
		request.Options = o
		return t.graph.AddNode(ctx, request)
	})
}

func (t tour) query(ctx context.Context) error {
	parts, err := read(ctx, t.graph.Query, &pb.QueryRequest{
		Statement:  "MATCH (r)-[:COVERS]->(s:Service {tier: $tier}) RETURN r, elementId(s)",
		Parameters: properties{"tier": integer(1)},
	})
	if err != nil {
		return err
	}
	for _, part := range parts {
		for _, row := range part.Rows {
			runbook, service := row.Cells[0].GetNodeValue(), row.Cells[1].GetStringValue()
			fmt.Println("query:", runbook.NodeId, "covers", service)
		}
	}
	return nil
}

func (t tour) searchRunbooks(ctx context.Context) error {
	byVector, err := read(ctx, t.graph.SearchVectors, &pb.SearchVectorsRequest{
		Queries: &pb.VectorColumn{Dimension: 3, Components: []float32{1, 0, 0}},
		K:       proto.Uint32(1),
	})
	if err != nil {
		return err
	}
	for _, part := range byVector {
		for _, hit := range part.Hits {
			fmt.Printf("by vector: %s %.2f\n", hit.NodeId, hit.Score)
		}
	}
	byText, err := read(ctx, t.search.SearchText, &pb.SearchTextRequest{Text: "rotating a key"})
	if err != nil {
		return err
	}
	for _, part := range byText {
		for _, hit := range part.Hits {
			fmt.Println("by text:", hit.NodeId)
		}
	}
	return nil
}

func (t tour) resumeChanges(ctx context.Context) error {
	start := &pb.ChangeStart{Kind: &pb.ChangeStart_FromStart{FromStart: true}}
	if err := t.followChanges(ctx, start, pb.EventType_EVENT_TYPE_EDGE_ADDED); err != nil {
		return err
	}
	fmt.Println("left the change stream")
	_, err := write(ctx, func(ctx context.Context, o *pb.WriteOptions) (*pb.UpdateNodeResponse, error) {
		return t.graph.UpdateNode(ctx, &pb.UpdateNodeRequest{
			NodeId: "checkout", Properties: properties{"tier": integer(0)}, Options: o,
		})
	})
	if err != nil {
		return err
	}
	return t.followChanges(ctx, start, pb.EventType_EVENT_TYPE_NODE_UPDATED)
}

// followChanges prints changes up to one of the type `until`, and moves `start` past them.
func (t tour) followChanges(ctx context.Context, start *pb.ChangeStart, until pb.EventType) error {
	handle := func(response *pb.StreamChangesResponse) bool {
		for _, event := range response.Events {
			fmt.Println("change:", event.EventType)
			if event.EventType == until {
				start.Kind = &pb.ChangeStart_Cursor{Cursor: event.Cursor}
				return false
			}
		}
		start.Kind = &pb.ChangeStart_Cursor{Cursor: response.Cursor}
		return true
	}
	return retry(func() error {
		return receive(ctx, t.changes.StreamChanges, &pb.StreamChangesRequest{Start: start}, handle)
	})
}

func (t tour) resumeJourney(ctx context.Context) error {
	_, err := write(ctx, func(ctx context.Context, o *pb.WriteOptions) (*pb.DefineJourneyResponse, error) {
		return t.journeys.DefineJourney(ctx, &pb.DefineJourneyRequest{
			Source: &pb.DefineJourneyRequest_Document{Document: rollout}, Options: o,
		})
	})
	if err != nil {
		return err
	}
	started, err := write(ctx, func(ctx context.Context, o *pb.WriteOptions) (*pb.StartJourneyResponse, error) {
		return t.journeys.StartJourney(ctx, &pb.StartJourneyRequest{
			JourneyType: "rollout", EntityId: "checkout", Options: o,
		})
	})
	if err != nil {
		return err
	}

	watch := &pb.WatchJourneyRequest{InstanceId: started.Instance.InstanceId}
	if err := t.followJourney(ctx, watch, "task_created"); err != nil {
		return err
	}
	fmt.Println("left the journey's stream")
	_, err = write(ctx, func(ctx context.Context, o *pb.WriteOptions) (*pb.ResolveHitlTaskResponse, error) {
		return t.journeys.ResolveHitlTask(ctx, &pb.ResolveHitlTaskRequest{
			TaskId: started.Instance.Active[0].TaskId, Decision: "approve", ToStage: "shipped", Options: o,
		})
	})
	if err != nil {
		return err
	}
	return t.followJourney(ctx, watch, "journey_completed")
}

// followJourney prints events up to one of the type `until`, and moves `watch` past them.
func (t tour) followJourney(ctx context.Context, watch *pb.WatchJourneyRequest, until string) error {
	handle := func(response *pb.WatchJourneyResponse) bool {
		for _, event := range response.Events {
			fmt.Println("journey:", event.Sequence, event.EventType)
			watch.Cursor = event.Cursor
			if event.EventType == until {
				return false
			}
		}
		return true
	}
	return retry(func() error { return receive(ctx, t.journeys.WatchJourney, watch, handle) })
}
