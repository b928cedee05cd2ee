# From the checkout's root: docker build --file launch/Dockerfile --build-arg ACCELERATOR=cuda --tag IMAGE .
FROM python:3.14-slim-trixie
ARG ACCELERATOR=cuda

# The kernel drops signals that a container's first process has no handler for, so tini takes that place.
RUN case "$ACCELERATOR" in cuda | tpu) ;; *) echo "ACCELERATOR must be cuda or tpu" >&2; exit 1 ;; esac \
    && apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir uv==0.14.0 \
    && useradd --create-home --uid 1000 octojax

WORKDIR /app
ENV UV_NO_CACHE=1 PATH=/app/.venv/bin:$PATH PYTHONUNBUFFERED=1
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-install-project --extra "$ACCELERATOR" --extra gcs --extra http --extra s3 --extra wandb \
    && if [ "$ACCELERATOR" = tpu ]; then uv pip install --no-config 'jax[tpu]'; fi
COPY . .
RUN uv pip install --no-deps .

USER 1000
ENTRYPOINT ["tini", "--", "octojax"]
