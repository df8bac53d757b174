#!/bin/sh
# Build the image with buildah, and run the deployed heart audit from it. Run it as root.
# Any further arguments are for `buildah bud`, such as --build-arg BASE=NAME.
set -eu
[ -f "${1:-}/processed.va.data" ] || { echo "Give the folder of the heart files." >&2; exit 2; }
heart=$(cd "$1" && pwd) runs=$PWD/runs/docker source=$(cd "$(dirname "$0")/.." && pwd)
shift
export BUILDAH_ISOLATION=chroot STORAGE_DRIVER="${STORAGE_DRIVER:-vfs}"

buildah bud --file "$source/docker/Dockerfile" --tag fedfair:local \
    --ignorefile "$source/docker/Dockerfile.dockerignore" "$@" "$source"
container=$(buildah from --pull-never fedfair:local)
trap 'buildah rm "$container" > /dev/null' EXIT
mkdir -p "$runs" && chown 10001 "$runs"

buildah run --volume "$heart:/heart:ro" --volume "$runs:/runs" "$container" -- sh -euc '
    sites="Cleveland Hungarian Switzerland VA"
    fedfair deploy init localhost
    for site in $sites; do fedfair deploy key "$site"; done
    fedfair deploy admit ./*.pub
    fedfair deploy serve &
    started=$!
    trap "kill \$started; wait" EXIT
    for site in $sites; do
        table=/heart/processed.$(echo "$site" | tr A-Z a-z).data
        fedfair deploy join "$site" --data "$table" --study heart > "$site.log" &
        started="$started $!"
    done
    fedfair deploy run heart --out /runs/heart
'
