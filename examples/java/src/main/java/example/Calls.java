package example;

import cairngraph.v1.ErrorDetail;
import cairngraph.v1.ErrorKind;
import cairngraph.v1.Value;
import cairngraph.v1.Vector;
import cairngraph.v1.WriteOptions;
import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import io.grpc.Context;
import io.grpc.StatusRuntimeException;
import io.grpc.protobuf.StatusProto;
import io.grpc.stub.AbstractStub;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.function.Supplier;

/** Values, errors and retries: what any program needs around the generated stubs. */
final class Calls {
  private static final int MAX_ATTEMPTS = 10;
  private static final Duration TIMEOUT = Duration.ofSeconds(30);
  // Only a stream that works lasts this long, so its attempts are then counted afresh.
  private static final Duration STEADY_AFTER = Duration.ofMinutes(1);
  private static final Set<ErrorKind> TRANSIENT =
      Set.of(
          ErrorKind.ERROR_KIND_UNAVAILABLE,
          ErrorKind.ERROR_KIND_OVERLOADED,
          ErrorKind.ERROR_KIND_OUTCOME_UNKNOWN);

  private Calls() {}

  static Value text(String value) {
    return Value.newBuilder().setStringValue(value).build();
  }

  static Value integer(long value) {
    return Value.newBuilder().setIntValue(value).build();
  }

  static Value vector(Float... components) {
    var vector = Vector.newBuilder().addAllComponents(List.of(components));
    return Value.newBuilder().setVectorValue(vector).build();
  }

  /** Gives a deadline to one call, which is not a stream to be followed. */
  static <S extends AbstractStub<S>> S timed(S stub) {
    return stub.withDeadlineAfter(TIMEOUT);
  }

  /** Returns the router's account of an error, unless the error is gRPC's own. */
  static Optional<ErrorDetail> detailOf(StatusRuntimeException error) {
    for (Any packed : StatusProto.fromThrowable(error).getDetailsList()) {
      if (packed.is(ErrorDetail.class)) {
        try {
          return Optional.of(packed.unpack(ErrorDetail.class));
        } catch (InvalidProtocolBufferException damaged) {
          throw new IllegalStateException(damaged);
        }
      }
    }
    return Optional.empty();
  }

  /** Makes attempts until one succeeds, or fails in a way that another would too. */
  static <T> T retry(Supplier<T> attempt) throws InterruptedException {
    for (int attempts = 1; ; attempts++) {
      long began = System.nanoTime();
      try {
        return attempt.get();
      } catch (StatusRuntimeException error) {
        if (System.nanoTime() - began > STEADY_AFTER.toNanos()) {
          attempts = 1;
        }
        var detail = detailOf(error);
        boolean isTransient = detail.isEmpty() || TRANSIENT.contains(detail.get().getKind());
        if (!isTransient || attempts == MAX_ATTEMPTS) {
          throw error;
        }
        System.err.println("trying again after: " + error.getMessage());
        Thread.sleep(200 * attempts + detail.map(ErrorDetail::getRetryAfterMilliseconds).orElse(0));
      }
    }
  }

  /** Sends a write under one request id, so that it is applied once however often it is sent. */
  static <T> T write(Function<WriteOptions, T> send) throws InterruptedException {
    var options =
        WriteOptions.newBuilder()
            .setRequestId(UUID.randomUUID().toString())
            .putAgentMetadata("agent_id", text("java-example"));
    return retry(
        () -> {
          WriteOptions present = options.build();
          options.setResend(true);
          return send.apply(present);
        });
  }

  /** Returns all the parts of an answer. If it breaks off, it is read again from the start. */
  static <T> List<T> read(Supplier<Iterator<T>> call) throws InterruptedException {
    return retry(
        () -> {
          List<T> parts = new ArrayList<>();
          call.get().forEachRemaining(parts::add);
          return parts;
        });
  }

  /** Hands out responses for as long as {@code handle} is true, and calls again after a break. */
  static <T> void follow(Supplier<Iterator<T>> call, Predicate<T> handle)
      throws InterruptedException {
    retry(
        () -> {
          // Dropping the iterator does not end the call. Closing its context does.
          try (var context = Context.current().withCancellation()) {
            context.run(
                () -> {
                  Iterator<T> responses = call.get();
                  while (responses.hasNext() && handle.test(responses.next())) {}
                });
          }
          return null;
        });
  }
}
