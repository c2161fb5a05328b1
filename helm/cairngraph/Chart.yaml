apiVersion: v2
name: cairngraph
description: A sharded, Raft-replicated graph and vector database for systems of AI agents
type: application
version: 0.1.0
appVersion: 0.1.0
# For ordinals that start at 1, the pod-index label and the sleep hook.
kubeVersion: ">=1.30.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
