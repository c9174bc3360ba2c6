"""OpenAI's APIs in front of the agent, so that changing a base URL is the whole integration."""
