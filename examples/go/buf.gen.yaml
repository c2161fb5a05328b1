version: v2
clean: true
inputs:
  - directory: ../../proto
    paths: [../../proto/cairngraph/v1]
plugins:
  - local: bin/protoc-gen-go
    out: gen
  - local: bin/protoc-gen-go-grpc
    out: gen
