"""Export and import: a version's folder, a skill, or the whole store."""
