FROM python:3.11-slim

# The embedded model's library links to OpenMP, which the slim image lacks.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml requirements.txt README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir --constraint /source/requirements.txt '/source[bedrock,local,tracing]' \
    && useradd --create-home asi

USER asi
# Mount the agent's folder here: asi.toml, backstory.md and your own code.
WORKDIR /agent
ENV ASI_LOG_JSON=1
ENTRYPOINT ["asi"]
CMD ["worker"]
