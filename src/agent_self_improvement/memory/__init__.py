"""Memory changes at once, outside the pipeline. In return it has one policy, an audit trail and a way back."""
