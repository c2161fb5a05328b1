"""The program that runs algorithms, one job at a time. No other process imports this package.

Whatever depends on the order of nodes or edges is computed on `Graph.in_order`, and scores are
rounded before they are ranked. So no answer shows how the servers happened to hold the graph.
"""
