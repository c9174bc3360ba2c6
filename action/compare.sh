# Runs the check. A later step fails the job, so that the cache is saved and the comment is written first.
set -uo pipefail

# An earlier push's results of the user's code hold only under the same variables. asi itself checks the files.
variables=$(printf '%s' "$WORKFLOW_ENV" | git hash-object --stdin)
unset WORKFLOW_ENV
resume=$(! grep -qsx "$variables" "$CACHE/variables" || echo --resume)

rm -f "$RESULTS"/* "$CACHE/variables"
asi eval -C "$FOLDER" --against "$BASE" --cache "$CACHE" ${resume:+"$resume"} --json \
  --markdown "$RESULTS/summary.md" --junit "$RESULTS/junit.xml" \
  ${MIN_SCORE:+--min-score "$MIN_SCORE"} ${MAX_CALLS:+--max-calls "$MAX_CALLS"} ${MAX_USD:+--max-usd "$MAX_USD"} \
  -- "$CASES" >"$RESULTS/result.json"
echo "status=$?" >>"$GITHUB_OUTPUT"

if [ -f "$RESULTS/summary.md" ]; then
  echo "$variables" >"$CACHE/variables"
else # Or the comment from an earlier push would go on saying that the check passed.
  printf '## Failed: the check could not run\n\nThe log of this job says why.\n' >"$RESULTS/summary.md"
fi
cat "$RESULTS/summary.md" >>"$GITHUB_STEP_SUMMARY"
