"""A claim on a node, for each kind of engine."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

from cairngraph._calls import claims
from cairngraph._calls.effects import Steps
from cairngraph._calls.scope import Scope
from cairngraph._results import Node

if TYPE_CHECKING:
    from cairngraph._async_engine import Beginning
    from cairngraph._engine import Transaction


class _Claim:
    """What both kinds know.

    Attributes:
        node: As it was when it was claimed.
        token: The fencing token. Each claim of a node has a higher one than the last.
        attempt: From 1, and counted since the node was last completed.
        last_error: What the last attempt that reported an error said, or None.
    """

    def __init__(self, scope: Scope, held: claims.Held) -> None:
        self._scope = scope
        self._held = held
        self.node = Node(held.grant.node)
        self.token = held.grant.claim.token
        self.attempt = held.grant.attempt
        self.last_error = held.grant.last_error or None

    @property
    def expires_at(self) -> int:
        """When the lease ends, as a timestamp of the cluster."""
        return self._held.grant.expires_at

    @property
    def is_finished(self) -> bool:
        """Whether it has been completed or released through this object."""
        return self._held.is_finished

    def __repr__(self) -> str:
        return f"{type(self).__name__}(node_id={self.node.node_id!r}, attempt={self.attempt})"


class Claim(_Claim):
    """A lease on one node, from `GraphEngine.claim`."""

    def __init__(
        self,
        scope: Scope,
        held: claims.Held,
        run: Callable[[Steps[Any]], Any],
        begin: "Callable[[Steps[Scope]], Transaction]",
    ) -> None:
        super().__init__(scope, held)
        self._run = run
        self._begin = begin

    def renew(
        self, lease_seconds: float | None = None, *, timeout_seconds: float | None = None
    ) -> None:
        """Extend the lease from now, by default for as long as at first. Raises `LeaseLost`."""
        self._run(claims.renew(self._scope, self._held, lease_seconds, timeout_seconds))

    def release(
        self,
        error: str | BaseException | None = None,
        *,
        delay_seconds: float = 0,
        timeout_seconds: float | None = None,
    ) -> None:
        """Give the node back, after a delay, or park it if this was its last attempt."""
        self._run(claims.release(self._scope, self._held, error, delay_seconds, timeout_seconds))

    def complete(
        self,
        properties: Mapping[str, Any] | None = None,
        *,
        agent_metadata: Mapping[str, Any] | None = None,
        timeout_seconds: float | None = None,
    ) -> "Transaction":
        """Begin a transaction that patches the node and ends the lease. Use it in a `with` block.

        It commits with whatever the block writes, or raises `LeaseLost` and writes nothing.
        """
        return self._begin(
            claims.begin_completion(
                self._scope, self._held, properties, agent_metadata, timeout_seconds
            )
        )


class AsyncClaim(_Claim):
    """A lease on one node, from `AsyncGraphEngine.claim`. Its methods are those of `Claim`."""

    def __init__(
        self,
        scope: Scope,
        held: claims.Held,
        run: Callable[[Steps[Any]], Awaitable[Any]],
        begin: "Callable[[Steps[Scope]], Beginning]",
    ) -> None:
        super().__init__(scope, held)
        self._run = run
        self._begin = begin

    async def renew(
        self, lease_seconds: float | None = None, *, timeout_seconds: float | None = None
    ) -> None:
        await self._run(claims.renew(self._scope, self._held, lease_seconds, timeout_seconds))

    async def release(
        self,
        error: str | BaseException | None = None,
        *,
        delay_seconds: float = 0,
        timeout_seconds: float | None = None,
    ) -> None:
        await self._run(
            claims.release(self._scope, self._held, error, delay_seconds, timeout_seconds)
        )

    def complete(
        self,
        properties: Mapping[str, Any] | None = None,
        *,
        agent_metadata: Mapping[str, Any] | None = None,
        timeout_seconds: float | None = None,
    ) -> "Beginning":
        return self._begin(
            claims.begin_completion(
                self._scope, self._held, properties, agent_metadata, timeout_seconds
            )
        )
