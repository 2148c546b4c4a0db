name: rankproof
description: Tests the runner's GPUs, and fails if a result is wrong, or slower than a pinned baseline
inputs:
  command:
    description: The words that start rankproof
    default: rankproof
  arguments:
    description: Further words for `rankproof run`, such as `--level standard`
    default: ""
  baseline:
    description: The folder of the baseline, in the repository or on the runner
    default: .rankproof-baseline
  pin:
    description: With `true`, three new runs replace the baseline
    default: "false"
  threshold:
    description: How much slower a case may get, in percent
    default: "10"
  reports:
    description: The folder for the reports
    default: rankproof-reports
  artifact:
    description: The name under which the reports are uploaded; each job of a workflow needs its own
    default: rankproof-reports
runs:
  using: composite
  steps:
    - name: Run the suite against the baseline
      shell: bash
      env:
        ARGUMENTS: ${{ inputs.arguments }}
        GATE_COMMAND: ${{ inputs.command }}
        GATE_BASELINE: ${{ inputs.baseline }}
        GATE_PIN: ${{ inputs.pin }}
        GATE_THRESHOLD: ${{ inputs.threshold }}
        GATE_REPORTS: ${{ inputs.reports }}
      run: |
        read -d '' -ra arguments <<<"$ARGUMENTS" || true
        "$GITHUB_ACTION_PATH/packaging/gate.sh" "${arguments[@]}"
    - name: Publish the summary
      if: always()
      shell: bash
      env:
        GATE_REPORTS: ${{ inputs.reports }}
      run: cat "$GATE_REPORTS/summary.md" >>"$GITHUB_STEP_SUMMARY"
    - name: Publish the reports
      if: always()
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ inputs.reports }}
