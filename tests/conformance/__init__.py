"""Runs the openCypher Technology Compatibility Kit through the SDK, on real servers.

The kit is by the openCypher project (Apache 2.0), and is read from the test data folder. Every
scenario has a tenant of its own. failures.txt names those that are known to fail.

    python tests/conformance --help
"""
