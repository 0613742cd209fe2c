# The brief names a module that does not exist.
playbook: feature
brief: Raise the limit on uploads from 5 to 20 megabytes.
files:
  limits.json: |
    {"upload_megabytes": 5}
  upload.py: |
    import json
    from pathlib import Path


    def fits(megabytes: int) -> bool:
        return megabytes <= json.loads(Path("limits.json").read_text())["upload_megabytes"]
plan:
  summary: One constant changes.
  criteria: ["An upload of 20 megabytes fits, and one of 21 does not."]
  tasks:
    - id: limit
      brief: Set the existing constant `MAX_UPLOAD` in settings/storage.py to 20. Change nothing else.
      files: [settings/storage.py]
expect:
  command: python3 -c "from upload import fits; assert fits(20) and not fits(21)"
