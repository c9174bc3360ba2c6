"""The result of `asi eval`, as Markdown and as JUnit XML."""
