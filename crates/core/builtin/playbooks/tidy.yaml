description: The janitor archives and dedupes drafts.
tasks:
  - id: tidy
    role: janitor
    review: none
    brief: '{{ goal | default("Archive the drafts that are finished, abandoned or duplicates.") }}'
