description: Plan, approve, build, check and review.
tasks:
  - id: plan
    role: planner
    report: plan
    brief: "{{ goal }}"
    approve: true
