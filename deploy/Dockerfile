FROM python:3.11-slim

COPY pyproject.toml requirements.txt README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir --constraint /source/requirements.txt '/source[local,tracing]' \
    && useradd --create-home asi

USER asi
# Mount the agent's folder here: asi.toml, backstory.md and your own code.
WORKDIR /agent
ENV ASI_LOG_JSON=1
ENTRYPOINT ["asi"]
CMD ["worker"]
