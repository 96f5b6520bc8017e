# From the repository's root: docker build --file docker/Dockerfile --tag fitline .
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
COPY pyproject.toml constraints.txt README.md /source/
COPY service /source/service
RUN python -m venv /opt/fitline \
    && /opt/fitline/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[onnx,postgres,s3]'

FROM ${BASE}
# Group 0 is the one that Docker and OpenShift give a user id that the image does not know.
RUN useradd --uid 10001 --user-group --create-home fitline \
    && install --directory --owner fitline --group 0 --mode 770 /data \
    && install --directory --owner fitline --group fitline --mode 755 /var/cache/fitline
COPY --from=build /opt/fitline /opt/fitline
COPY docker/warm_up.py /opt/fitline/
# Numba's cache stays writable, because another kind of processor than the builder's needs its own machine code.
# Another user, or a read-only root, still reads it.
ENV PATH=/opt/fitline/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/fitline
USER 10001:10001
RUN python /opt/fitline/warm_up.py

ENV FITLINE_HOST=0.0.0.0 \
    FITLINE_PORT=8000 \
    FITLINE_DATA_DIR=/data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import os, httpx; httpx.get(f'http://127.0.0.1:{os.environ[\"FITLINE_PORT\"]}/readyz', trust_env=False).raise_for_status()"]
ENTRYPOINT ["fitline"]
CMD ["serve"]
