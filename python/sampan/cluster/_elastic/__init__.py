"""Fault-tolerant parameter servers, which are found through etcd."""
