"""Requests between a cluster's processes: messages, gRPC, TLS and retries."""
