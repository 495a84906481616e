"""What `sampan launch` does: start a job here or over ssh, or describe it to Kubernetes."""
