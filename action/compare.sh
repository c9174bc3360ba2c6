# Runs the check. A later step fails the job, so that the cache is saved and the comment is written first.
set -uo pipefail

rm -f "$RESULTS"/*
asi eval -C "$FOLDER" --against "$BASE" --cache "$CACHE" --json \
  --markdown "$RESULTS/summary.md" --junit "$RESULTS/junit.xml" \
  ${MIN_SCORE:+--min-score "$MIN_SCORE"} ${MAX_CALLS:+--max-calls "$MAX_CALLS"} ${MAX_USD:+--max-usd "$MAX_USD"} \
  -- "$CASES" >"$RESULTS/result.json"
echo "status=$?" >>"$GITHUB_OUTPUT"

# Or the comment from an earlier push would go on saying that the check passed.
if [ ! -f "$RESULTS/summary.md" ]; then
  printf '## Failed: the check could not run\n\nThe log of this job says why.\n' >"$RESULTS/summary.md"
fi
cat "$RESULTS/summary.md" >>"$GITHUB_STEP_SUMMARY"
