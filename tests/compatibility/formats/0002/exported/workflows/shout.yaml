steps:
- name: shout
  type: code
  code: input.upper()
