"""What the calls about API keys and tenants take and return."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True)
class Permission:
    """A permission such as "node:read", limited to these labels and edge types if it has any."""

    name: str
    labels: Sequence[str] = ()
    edge_types: Sequence[str] = ()


@dataclass(frozen=True)
class ApiKey:
    """All that is known of a key but its secret.

    Attributes:
        key_id: No secret. Every commit that the key makes is stamped with it.
        tenant: None for an operator's key, which may name any tenant.
        created_by: The id of the key that made it, "admin", or None for a caller with no key.
    """

    key_id: str
    name: str
    tenant: str | None
    permissions: list[Permission]
    created_at: datetime
    created_by: str | None
    expires_at: datetime | None
    revoked_at: datetime | None


@dataclass(frozen=True)
class NewKey(ApiKey):
    """A key that has just been made.

    Attributes:
        secret: What `api_key=` takes. It is never shown again.
        keys_required: If False, the server lets a caller with no key do anything.
    """

    secret: str = field(repr=False)
    keys_required: bool


@dataclass(frozen=True)
class Tenant:
    """A tenant, and how fast each router takes its calls. None is no limit."""

    name: str
    calls_per_second: float | None
    burst_calls: int | None


@dataclass(frozen=True)
class Caller:
    """Who an engine is to the server.

    Attributes:
        key_id: "admin" for the admin key, and None without a key.
        operator: It may name any tenant.
        permissions: Each that it has, by its full name, with no wildcards.
        keys_required: If False, the server lets a caller with no key do anything.
    """

    key_id: str | None
    tenant: str
    operator: bool
    permissions: list[Permission]
    keys_required: bool
