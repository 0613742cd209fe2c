description: Research, a draft, at most two rounds of review, and an audit of its claims.
tasks:
  - id: research
    role: researcher
    brief: |
      Gather the facts and sources that a writer needs for this: {{ goal }}
  - id: draft
    role: drafter
    after: research
    review: reviewer
    brief: "{{ goal }}"
  - id: audit
    role: auditor
    after: draft
    diff: true
    brief: Audit the claims of the draft in the diff below.
