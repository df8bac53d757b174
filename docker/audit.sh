#!/bin/sh
# From the four heart files to runs/heart-deployed/report.html.
set -eu
[ -f "${1:-}/processed.va.data" ] || { echo "Usage: $0 FOLDER_OF_THE_HEART_FILES" >&2; exit 2; }
mkdir -p runs
HEART=$(cd "$1" && pwd) RUNS=$PWD/runs FEDFAIR_USER=$(id -u):$(id -g)
[ "$(id -u)" != 0 ] || { FEDFAIR_USER=10001; chown 10001 runs; }
export HEART RUNS FEDFAIR_USER COMPOSE_FILE="$(dirname "$0")/compose.yaml"

trap 'docker compose down' EXIT
docker compose build init
docker compose run --rm audit
