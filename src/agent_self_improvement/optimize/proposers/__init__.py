"""Each proposer drafts one kind of change."""
