FROM python:3.15-slim

COPY pyproject.toml README.md producer.py worker.py .env.example /source/
COPY workqueue /source/workqueue
RUN pip install --no-cache-dir /source \
    && useradd --uid 10001 --home-dir /app --create-home --skel /dev/null workqueue

WORKDIR /app
COPY producer.py worker.py ./
USER 10001

# Listening on every interface needs WORKQUEUE_API_TOKEN, so the image will not start without it.
ENV WORKQUEUE_HOST=0.0.0.0 \
    WORKQUEUE_LOG_FILE=stdout \
    PORT_PRODUCER=8080 \
    PORT_WORKER=8080
EXPOSE 8080

# A container runs one of the two scripts, so both use one port, and one check serves either.
HEALTHCHECK --interval=10s --timeout=8s --start-period=20s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8080, timeout=7); c.request('GET', '/ready'); raise SystemExit(c.getresponse().status != 200)"]

CMD ["python", "producer.py"]
