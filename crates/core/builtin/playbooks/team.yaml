description: A lead forms a team for the goal, and sums up its work.
tasks:
  - id: lead
    role: coordinator
    report: status
    brief: "{{ goal }}"
