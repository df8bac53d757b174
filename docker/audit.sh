#!/bin/sh
# From the four heart files to runs/docker/heart/report.html.
set -eu
for hospital in cleveland hungarian switzerland va; do
    [ -f "${1:-}/processed.$hospital.data" ] && continue
    echo "Give the folder that holds processed.$hospital.data." >&2
    exit 2
done
# The containers run as you, so that the results are yours, but never as root.
FEDFAIR_USER=$(id -u):$(id -g) HEART=$(cd "$1" && pwd) RUNS=$PWD/runs/docker
mkdir -p "$RUNS"
[ "$(id -u)" != 0 ] || { FEDFAIR_USER=10001; chown 10001 "$RUNS"; }
export HEART RUNS FEDFAIR_USER COMPOSE_FILE="$(dirname "$0")/compose.yaml"

trap 'docker compose down' EXIT
docker compose build init
docker compose run --rm audit
