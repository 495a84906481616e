"""Requests between a cluster's processes: messages, sockets, TLS and retries."""
