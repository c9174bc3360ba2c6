"""What a job will cost and what its cases can prove."""
