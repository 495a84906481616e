"""The etcd client, and its leases."""
