"""What a server tells its operators: metrics, traces and logs.

None of the three holds a key or anything that a user stored or asked, and a label takes its values
from the code or from the cluster's shape. With tracing off, a call pays for a few additions and
takes no lock, and OpenTelemetry is not imported. Nothing here changes what a server does.
"""
