name: Prompt regression check
description: Compares a pull request's prompt files with its base on your cases, and fails on a regression that repeats.

inputs:
  cases:
    description: The file of cases, from the top of the repository.
    required: true
  folder:
    description: The folder that holds asi.toml.
    default: "."
  against:
    description: The commit or branch to compare with.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
  min-score:
    description: Also fail if the score is under this, from 0 to 1.
    default: ""
  max-calls:
    description: Stop, and fail, after this many model calls.
    default: ""
  max-usd:
    description: Stop, and fail, after spending this many US dollars.
    default: ""
  comment:
    description: Whether to keep a comment on the pull request up to date. The job needs to write to pull requests.
    default: "true"
  token:
    description: The token that writes the comment.
    default: ${{ github.token }}

outputs:
  json:
    description: The path of the result as JSON.
    value: ${{ steps.prepare.outputs.results }}/result.json
  junit:
    description: The path of the result as JUnit XML.
    value: ${{ steps.prepare.outputs.results }}/junit.xml

runs:
  using: composite
  steps:
    - name: Install asi
      shell: bash
      run: command -v asi || python3 -m pip install --quiet "$GITHUB_ACTION_PATH"
    - name: Fetch the base
      id: prepare
      shell: bash
      env:
        AGAINST: ${{ inputs.against }}
        FOLDER: ${{ inputs.folder }}
        CASES: ${{ inputs.cases }}
      run: bash "$GITHUB_ACTION_PATH/action/prepare.sh"
    - name: Restore earlier results
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.prepare.outputs.cache }}
        key: asi-${{ steps.prepare.outputs.name }}-${{ steps.prepare.outputs.base }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: |
          asi-${{ steps.prepare.outputs.name }}-${{ steps.prepare.outputs.base }}-
          asi-${{ steps.prepare.outputs.name }}-
    - name: Compare
      id: compare
      shell: bash
      env:
        FOLDER: ${{ inputs.folder }}
        CASES: ${{ inputs.cases }}
        MIN_SCORE: ${{ inputs.min-score }}
        MAX_CALLS: ${{ inputs.max-calls }}
        MAX_USD: ${{ inputs.max-usd }}
        BASE: ${{ steps.prepare.outputs.base }}
        CACHE: ${{ steps.prepare.outputs.cache }}
        WORKFLOW_ENV: ${{ toJSON(env) }}
        RESULTS: ${{ steps.prepare.outputs.results }}
      run: bash "$GITHUB_ACTION_PATH/action/compare.sh"
    - name: Save the results
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.prepare.outputs.cache }}
        key: asi-${{ steps.prepare.outputs.name }}-${{ steps.prepare.outputs.base }}-${{ github.run_id }}-${{ github.run_attempt }}
    - name: Comment
      if: ${{ inputs.comment == 'true' && github.event.pull_request.number }}
      shell: bash
      env:
        TOKEN: ${{ inputs.token }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
        NAME: ${{ steps.prepare.outputs.name }}
        RESULTS: ${{ steps.prepare.outputs.results }}
      run: python3 "$GITHUB_ACTION_PATH/action/comment.py"
    - name: Pass or fail
      shell: bash
      env:
        STATUS: ${{ steps.compare.outputs.status }}
      run: exit "$STATUS"
