description: One researcher for each source, then a synthesis. Addresses in the goal are the sources.
tasks:
  - id: source
    role: researcher
    each: >-
      urls or ["official documentation and standards", "source code, changelogs and issue trackers",
      "independent reports and measurements"]
    brief: |
      {{ goal }}

      Your source is {{ item }}; teammates have the others. If you find something that overlaps with theirs or contradicts it, `send` it to `all` at once, briefly.
  - id: synthesis
    role: researcher
    after: source
    brief: |
      {{ goal }}

      Answer from the reports below. Merge findings that overlap, and keep their evidence. Settle a contradiction from the sources, or say that it stands.
