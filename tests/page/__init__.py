"""The page in Chromium, against the real server. Every model here is scripted."""
