description: Reviews your changes, a branch or a range from three angles. Exits 1 if a fix is required.
tasks:
  - id: correctness
    role: reviewer
    report: review
    diff: true
    gates: true
    brief: |
      Review the diff below for correctness alone: logic, edge cases, error paths, concurrency, and callers that it breaks.
      {{ goal | default("") }}
  - id: security
    role: reviewer
    report: review
    diff: true
    gates: true
    brief: |
      Review the diff below for safety alone: untrusted input, access checks, secrets, and loss of data.
      {{ goal | default("") }}
  - id: tests
    role: reviewer
    report: review
    diff: true
    gates: true
    brief: |
      Review the diff below for its tests and its fit alone: behaviour that no test pins, tests that were weakened, and breaks with the project's conventions.
      {{ goal | default("") }}
