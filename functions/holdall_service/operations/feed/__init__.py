"""Delivering a session's events: by long-poll, by WebSocket and to EventBridge."""
