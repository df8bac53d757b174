# Any Debian-like base with Python 3.11 and its venv module.
ARG BASE=python:3.11-slim
FROM $BASE
# pip's options for finding torch. The CPU build is a tenth of the size of the default one.
ARG TORCH_SOURCE="--index-url https://download.pytorch.org/whl/cpu"

# LightGBM's wheel uses the system's OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -r /var/lib/apt/lists/*

COPY . /source
ENV PATH=/opt/fedfair/bin:$PATH
RUN python3 -m venv /opt/fedfair \
    && pip install --no-cache-dir --constraint /source/constraints.txt $TORCH_SOURCE --no-deps torch \
    && pip install --no-cache-dir --constraint /source/constraints.txt '/source[deploy,lightgbm,onnx,xgboost]' \
    && rm -r /source \
    && useradd --uid 10001 fedfair \
    && install --directory --mode 1777 /state /post /runs

# Any user id can write there, so that results can belong to whoever starts the containers.
ENV HOME=/state USER=fedfair
WORKDIR /state
USER 10001
ENTRYPOINT ["fedfair"]
