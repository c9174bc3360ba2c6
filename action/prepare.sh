# Fetches the base if the checkout lacks it, and chooses where the check keeps its files.
set -euo pipefail

if [ -z "$AGAINST" ]; then
  echo "::error::This event has no base to compare with. Give the action an 'against' input, such as main."
  exit 2
fi
if ! base=$(git rev-parse --verify --quiet --end-of-options "$AGAINST^{commit}"); then
  # --depth would make a full clone shallow.
  depth=$([ "$(git rev-parse --is-shallow-repository)" = false ] || echo --depth=1)
  if ! git fetch --quiet --no-tags ${depth:+"$depth"} --end-of-options origin "${AGAINST#origin/}"; then
    echo "::error::The base could not be fetched. Correct 'against', or give actions/checkout 'fetch-depth: 0'."
    exit 2
  fi
  base=$(git rev-parse "FETCH_HEAD^{commit}")
fi

# Two checks in one repository each get their own cache and comment.
name=$(printf '%s\n' "$FOLDER" "$CASES" | git hash-object --stdin | cut -c1-12)
home="$RUNNER_TEMP/asi-$name"
mkdir -p "$home/cache" "$home/results"
printf '%s\n' "base=$base" "name=$name" "cache=$home/cache" "results=$home/results" >>"$GITHUB_OUTPUT"
