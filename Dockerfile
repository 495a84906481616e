# An image for training on the CPU, alone or as a pod of a job:  docker build -t sampan .

FROM debian:bookworm-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends \
        ca-certificates cmake g++ libhwy-dev ninja-build nlohmann-json3-dev python3-dev python3-venv
COPY . /source
RUN python3 -m venv /opt/sampan \
    && /opt/sampan/bin/pip install --no-cache-dir '/source[cluster,mpi,tables]'

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends \
        ca-certificates openmpi-bin python3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 sampan
COPY --from=build /opt/sampan /opt/sampan
ENV PATH=/opt/sampan/bin:$PATH PYTHONUNBUFFERED=1
USER 1000
WORKDIR /home/sampan
CMD ["sampan", "--help"]
