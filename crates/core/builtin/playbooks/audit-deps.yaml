description: Audits each dependency that your changes add or bump. Exits 1 unless all are accepted.
tasks:
  - id: dependency
    role: dependency-auditor
    report: verdict
    each: dependencies
    gates: true
    brief: |
      Audit {{ item }}.
      {{ goal | default("") }}
