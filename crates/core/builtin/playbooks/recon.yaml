description: Several questions about the code, answered in parallel on one page.
tasks:
  - id: question
    role: scout
    each: questions
    brief: "{{ item }}"
