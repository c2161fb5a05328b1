"""Keys, permissions and tenants."""
