"""What the tests of import and export share."""
