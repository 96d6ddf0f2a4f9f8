# mcweather with Airflow and every extra. Build from the project's root: docker build -f docker/Dockerfile .
FROM python:3.14-slim-trixie AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/venv/bin:$PATH
WORKDIR /src
COPY constraints.txt ./
RUN python -m venv /opt/venv
# PyPI's torch for Linux is a CUDA build of several GB.
RUN pip install --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu --no-deps torch
COPY . ./
RUN pip install --constraint constraints.txt ".[all]"

FROM python:3.14-slim-trixie
# The owner of the data folder on the host.
ARG UID=1000
RUN useradd --create-home --uid "$UID" mcweather \
    && install -d -o mcweather /opt/airflow /opt/airflow/logs /data
COPY --from=build /opt/venv /opt/venv
COPY dags /opt/airflow/dags
ENV PATH=/opt/venv/bin:$PATH AIRFLOW_HOME=/opt/airflow MCWEATHER_CONFIG=/data/mcweather.toml
USER mcweather
WORKDIR /data
CMD ["mcweather", "--help"]
