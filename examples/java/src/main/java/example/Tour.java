package example;

import static example.Calls.detailOf;
import static example.Calls.follow;
import static example.Calls.integer;
import static example.Calls.read;
import static example.Calls.text;
import static example.Calls.timed;
import static example.Calls.vector;
import static example.Calls.write;

import cairngraph.v1.*;
import io.grpc.Channel;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.Metadata;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.MetadataUtils;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.TimeUnit;

/**
 * A tour of CairnGraph from Java, in a new tenant. It writes, queries and searches, and then leaves
 * and resumes a change stream and a journey's stream.
 *
 * <pre>mvn -q compile exec:java [-Dexec.args=HOST:PORT]</pre>
 */
public final class Tour {
  private static final String ROLLOUT =
      """
      journey_type: rollout
      stages:
        - {name: review, requires_hitl: true, allowed_transitions: [shipped, dropped]}
        - {name: shipped}
        - {name: dropped}
      """;

  private final GraphServiceGrpc.GraphServiceBlockingStub graph;
  private final SearchServiceGrpc.SearchServiceBlockingStub search;
  private final ChangeServiceGrpc.ChangeServiceBlockingStub changes;
  private final JourneyServiceGrpc.JourneyServiceBlockingStub journeys;

  private Tour(Channel channel) {
    graph = GraphServiceGrpc.newBlockingStub(channel);
    search = SearchServiceGrpc.newBlockingStub(channel);
    changes = ChangeServiceGrpc.newBlockingStub(channel);
    journeys = JourneyServiceGrpc.newBlockingStub(channel);
  }

  public static void main(String[] arguments) throws InterruptedException {
    String address = arguments.length > 0 ? arguments[0] : "127.0.0.1:7800";
    String apiKey = System.getenv().getOrDefault("CAIRNGRAPH_API_KEY", "");
    String tenant = "example-" + UUID.randomUUID();
    System.out.println("tenant " + tenant);

    var metadata = new Metadata();
    metadata.put(key("cairngraph-tenant"), tenant);
    if (!apiKey.isEmpty()) {
      metadata.put(key("authorization"), "Bearer " + apiKey);
    }
    var channel =
        Grpc.newChannelBuilder(address, InsecureChannelCredentials.create())
            .intercept(MetadataUtils.newAttachHeadersInterceptor(metadata))
            .build();
    try {
      var tour = new Tour(channel);
      tour.writeGraph();
      tour.query();
      tour.searchRunbooks();
      tour.resumeChanges();
      tour.resumeJourney();
    } finally {
      channel.shutdownNow().awaitTermination(5, TimeUnit.SECONDS);
    }
  }

  private static Metadata.Key<String> key(String name) {
    return Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
  }

  private void writeGraph() throws InterruptedException {
    addNode("checkout", "Service", Map.of("tier", integer(1)));
    addNode(
        "drain-pool",
        "Runbook",
        Map.of("text", text("Drain the connection pool"), "embedding", vector(0.9f, 0.1f, 0f)));
    addNode(
        "rotate-keys",
        "Runbook",
        Map.of("text", text("Rotate the signing keys"), "embedding", vector(0f, 0.2f, 0.9f)));
    var covers =
        AddEdgeRequest.newBuilder()
            .setSourceId("drain-pool")
            .setTargetId("checkout")
            .setEdgeType("COVERS");
    write(options -> timed(graph).addEdge(covers.setOptions(options).build()));

    try {
      // Under a new request id it is a new write, and the node's id is taken.
      addNode("checkout", "Service", Map.of("tier", integer(1)));
    } catch (StatusRuntimeException error) {
      var detail =
          detailOf(error)
              .filter(found -> found.getKind() == ErrorKind.ERROR_KIND_ALREADY_EXISTS)
              .orElseThrow(() -> error);
      System.out.println("already exists: " + detail.getEntityId());
    }
  }

  private void addNode(String id, String label, Map<String, Value> properties)
      throws InterruptedException {
    var request =
        AddNodeRequest.newBuilder().setNodeId(id).addLabels(label).putAllProperties(properties);
    var added = write(options -> timed(graph).addNode(request.setOptions(options).build()));
    System.out.println("added " + added.getNode().getNodeId());
  }

  private void query() throws InterruptedException {
    var request =
        QueryRequest.newBuilder()
            .setStatement("MATCH (r)-[:COVERS]->(s:Service {tier: $tier}) RETURN r, elementId(s)")
            .putParameters("tier", integer(1))
            .build();
    for (var part : read(() -> timed(graph).query(request))) {
      for (Row row : part.getRowsList()) {
        Node runbook = row.getCells(0).getNodeValue();
        String service = row.getCells(1).getStringValue();
        System.out.println("query: " + runbook.getNodeId() + " covers " + service);
      }
    }
  }

  private void searchRunbooks() throws InterruptedException {
    var queries = VectorColumn.newBuilder().setDimension(3).addAllComponents(List.of(1f, 0f, 0f));
    var byVector = SearchVectorsRequest.newBuilder().setQueries(queries).setK(1).build();
    for (var part : read(() -> timed(graph).searchVectors(byVector))) {
      for (Hit hit : part.getHitsList()) {
        System.out.printf(Locale.ROOT, "by vector: %s %.2f%n", hit.getNodeId(), hit.getScore());
      }
    }
    var byText = SearchTextRequest.newBuilder().setText("rotating a key").build();
    for (var part : read(() -> timed(search).searchText(byText))) {
      for (Hit hit : part.getHitsList()) {
        System.out.println("by text: " + hit.getNodeId());
      }
    }
  }

  private void resumeChanges() throws InterruptedException {
    var start = ChangeStart.newBuilder().setFromStart(true);
    followChanges(start, EventType.EVENT_TYPE_EDGE_ADDED);
    System.out.println("left the change stream");
    var patch =
        UpdateNodeRequest.newBuilder().setNodeId("checkout").putProperties("tier", integer(0));
    write(options -> timed(graph).updateNode(patch.setOptions(options).build()));
    followChanges(start, EventType.EVENT_TYPE_NODE_UPDATED);
  }

  /** Prints changes up to one of the type {@code until}, and moves {@code start} past them. */
  private void followChanges(ChangeStart.Builder start, EventType until)
      throws InterruptedException {
    follow(
        () -> changes.streamChanges(StreamChangesRequest.newBuilder().setStart(start).build()),
        response -> {
          for (ChangeEvent event : response.getEventsList()) {
            System.out.println("change: " + event.getEventType());
            if (event.getEventType() == until) {
              start.setCursor(event.getCursor());
              return false;
            }
          }
          start.setCursor(response.getCursor());
          return true;
        });
  }

  private void resumeJourney() throws InterruptedException {
    var definition = DefineJourneyRequest.newBuilder().setDocument(ROLLOUT);
    write(options -> timed(journeys).defineJourney(definition.setOptions(options).build()));
    var start = StartJourneyRequest.newBuilder().setJourneyType("rollout").setEntityId("checkout");
    var started = write(options -> timed(journeys).startJourney(start.setOptions(options).build()));
    JourneyInstance instance = started.getInstance();

    var watch = WatchJourneyRequest.newBuilder().setInstanceId(instance.getInstanceId());
    followJourney(watch, "task_created");
    System.out.println("left the journey's stream");
    var approval =
        ResolveHitlTaskRequest.newBuilder()
            .setTaskId(instance.getActive(0).getTaskId())
            .setDecision("approve")
            .setToStage("shipped");
    write(options -> timed(journeys).resolveHitlTask(approval.setOptions(options).build()));
    followJourney(watch, "journey_completed");
  }

  /** Prints events up to one of the type {@code until}, and moves {@code watch} past them. */
  private void followJourney(WatchJourneyRequest.Builder watch, String until)
      throws InterruptedException {
    follow(
        () -> journeys.watchJourney(watch.build()),
        response -> {
          for (JourneyEvent event : response.getEventsList()) {
            System.out.println("journey: " + event.getSequence() + " " + event.getEventType());
            watch.setCursor(event.getCursor());
            if (event.getEventType().equals(until)) {
              return false;
            }
          }
          return true;
        });
  }
}
