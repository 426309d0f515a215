"""What is kept for each open WebSocket."""

from holdall_service.items.item import Item, SessionItem


class SocketGrant(SessionItem):
    """What the connection's token allows. Incoming frames carry only a connection id, which finds this."""

    connection_id: str
    scope: str
    expires_at: float


class Subscription(Item):
    """How far a connection has been served. It is in the Events table, so its insertion rings the bell."""

    session_id: str
    sid: str
    connection_id: str
    connected_at: float
    expires_at: float
    cursor: int
    greeted: bool = False
    failures: int = 0
    leased_until: float = 0
