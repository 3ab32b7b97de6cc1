#!/bin/sh
# The interpreter of every remote Python action: the worker's own, with the packages that the target declares.
folder="${SAMESIGHT_WORKER_CACHE:-/opt/samesight-setup}/%{folder}"
if [ ! -e "$folder/.complete" ]; then
  echo "This worker has no $folder, with the packages of this commit's lock." >&2
  echo "Run 'tools/remote/grid prepare' on it, in a checkout of this commit. docs/remote.md says how." >&2
  exit 1
fi

# For each such package, Bazel has put an empty place on the path.
set -f
IFS=:
path=
for entry in $PYTHONPATH; do
  case "$entry" in
  */worker-packages/*) entry="$folder/site-packages/${entry##*/}" ;;
  esac
  path="${path:+$path:}$entry"
done
PYTHONPATH="$path" exec "$folder/interpreter/bin/python" "$@"
