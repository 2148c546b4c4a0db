#!/usr/bin/env bash
# gate.sh [RUN_ARGUMENTS…]
#
# Runs the suite against a pinned baseline, for a CI job. It ends with rankproof's status, and leaves
# run.json, run.html, junit.xml and summary.md. The image has it as `rankproof-gate`.
#
#   GATE_BASELINE    the folder of the baseline (default .rankproof-baseline)
#   GATE_REPORTS     the folder for the reports (default rankproof-reports)
#   GATE_PIN=true    replace the baseline by three new runs, if they pass; the reports get a copy
#   GATE_THRESHOLD   how much slower a case may get, in percent (default 10)
#   GATE_COMMAND     the words that start rankproof (default rankproof)
set -euo pipefail
shopt -s nullglob

baseline=${GATE_BASELINE:-.rankproof-baseline} reports=${GATE_REPORTS:-rankproof-reports}
read -ra rankproof <<<"${GATE_COMMAND:-rankproof}"
threshold=(--threshold "${GATE_THRESHOLD:-10}")
outputs=(--json "$reports/run.json" --html "$reports/run.html" --junit "$reports/junit.xml")
mkdir -p "$reports/baseline"
rm -f "$reports"/{run.json,run.html,junit.xml,summary.md} "$reports"/baseline/run-[123].json

# end STATUS SENTENCE
end() {
  printf '### rankproof\n\n%s\n' "$2" | tee "$reports/summary.md"
  exit "$1"
}

if [ "${GATE_PIN:-false}" = true ]; then
  for run in 1 2 3; do
    "${rankproof[@]}" run "$@" "${outputs[@]}" || end $? "A run did not pass, so the baseline stays as it was."
    cp "$reports/run.json" "$reports/baseline/run-$run.json"
  done
  mkdir -p "$baseline"
  cp "$reports"/baseline/run-[123].json "$baseline"
  end 0 "Three runs passed, and are the new baseline."
fi

# A baseline that pinned itself would let every run on a fresh runner pass.
pinned=("$baseline"/run-[123].json)
if [ ${#pinned[@]} = 0 ]; then
  "${rankproof[@]}" run "$@" "${outputs[@]}" || end $? "The run did not pass; see its reports."
  end 3 "The run passed, but there is no baseline. Pin one: run this job once with \`pin\` or \`GATE_PIN\` set to true."
fi

status=0 compared=0
"${rankproof[@]}" run "$@" "${outputs[@]}" "${threshold[@]}" --baseline "${pinned[@]}" || status=$?
# This also finds cases that the run has lost.
"${rankproof[@]}" compare --markdown "$reports/summary.md" "${threshold[@]}" --base "${pinned[@]}" --new "$reports/run.json" ||
  compared=$?
((status != 0)) || status=$compared
[ -s "$reports/summary.md" ] || end "$status" "The run could not be compared with the baseline; see the job's log."
exit "$status"
