description: One question over many files, split across scouts. Narrow it with --files.
tasks:
  - id: sweep
    role: scout
    each: files | slice([((files | length) + 19) // 20, 8] | min)
    brief: |
      {{ goal }}

      Answer for these files only; other scouts have the rest. List each match as `path:line`.
      {% for file in item %}
      - {{ file }}
      {%- endfor %}
