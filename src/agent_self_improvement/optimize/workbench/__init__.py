"""What a proposer is shown: failures, their causes, transcripts, and replies that passed."""
