# A GitLab job that tests the runner's GPUs against a pinned baseline. docs/ci.md says how to use it.
.rankproof:
  image:
    name: $RANKPROOF_IMAGE
    entrypoint: [""]
  # Two jobs on one GPU would spoil each other's times.
  resource_group: rankproof
  timeout: 30 minutes
  script:
    - rankproof-gate $GATE_ARGUMENTS
  artifacts:
    when: always
    expose_as: rankproof
    paths: [rankproof-reports/]
    reports:
      junit: rankproof-reports/junit.xml
