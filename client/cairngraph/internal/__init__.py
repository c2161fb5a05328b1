"""What servers say to each other and write to disk. No part of the public API."""
