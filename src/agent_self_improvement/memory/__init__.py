"""Memory. Writes skip the proposal pipeline, but pass one policy, are audited and can be reverted."""
