"""Taking the work away, and bringing it back: a version's folder, a skill, or the whole store."""
