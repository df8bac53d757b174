FROM python:3.11-slim

COPY . /source
# The CPU build of PyTorch is a tenth of the size of the default one.
RUN pip install --no-cache-dir --constraint /source/constraints.txt \
        --index-url https://download.pytorch.org/whl/cpu --no-deps torch \
    && pip install --no-cache-dir --constraint /source/constraints.txt '/source[deploy]' \
    && rm -r /source \
    && useradd --uid 10001 fedfair \
    && install --directory --mode 1777 /state /post /runs

# Any user id can write there, so that results can belong to whoever starts the containers.
ENV HOME=/state USER=fedfair
WORKDIR /state
USER 10001
ENTRYPOINT ["fedfair"]
