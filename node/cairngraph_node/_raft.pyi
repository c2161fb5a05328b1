from cairngraph_node.consensus.engine import EngineFactory

RawRaft: EngineFactory
