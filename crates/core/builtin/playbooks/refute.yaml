description: Tries to disprove a claim about your changes. Exits 1 unless it is confirmed.
tasks:
  - id: refute
    role: refuter
    report: verdict
    diff: true
    gates: true
    brief: |
      The claim about the diff below:

      {{ goal }}
