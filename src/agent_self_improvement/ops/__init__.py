"""Operating an agent: status, tokens, retention, erasure and exports."""
